# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        class AuditPage < Page
          private

          def template = :audit

          def entries = page_of("audit", filtered(Audit.entries) { _1.except("at", "count").values.join(" ") })
        end
      end
    end
  end
end
