# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        # The jobs that one recovery returned to their queues.
        class RecoveryPage < Page
          def call = recovery ? super : leave("oxide", "OxideNoSuchRecovery")

          private

          def template = :recovery

          def current_tab = "oxide"

          def recovery
            wanted = ["recovery", param("process"), param("at")]
            status["incidents"].find { _1.values_at("kind", "process", "at").map(&:to_s) == wanted }
          end

          def burials = @burials ||= Readers::BurialReader.new

          def fate(job)
            entry = burials.entry(job, recovery) or return t("OxideWentBack")
            reason = entry["error_class"] == PoisonPill.name ? "OxidePill" : "OxideNotRerun"
            Html.join([label("danger", "Dead"), detail(entry_link(t(reason), "morgue", entry.score, entry.jid))], " ")
          end

          def unlisted_count = recovery["count"] - recovery["jobs"].size
        end
      end
    end
  end
end
