# frozen_string_literal: true

require_relative "found_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class FindPage < Page
          include FoundRows

          MOST_JOBS = 200

          def call
            id = search_box.only_text
            is_id = id && (jobs.empty? ? Oxide.job(id).state != :unknown : jobs.one? && jobs.first.id?(id))
            is_id ? request.redirect("oxide/job?#{URI.encode_www_form(jid: id)}") : super
          end

          private

          attr_reader :problem

          def template = :find

          def typed = param("q").to_s

          def search_box = @search_box ||= SearchBox.new(typed)

          # One more than are shown tells that there are more.
          def jobs
            @jobs ||= typed.empty? ? [] : FoundJobs.new(search_box.search).first(MOST_JOBS + 1)
          rescue ArgumentError => e
            @problem = e.message
            @jobs = []
          end
        end
      end
    end
  end
end
