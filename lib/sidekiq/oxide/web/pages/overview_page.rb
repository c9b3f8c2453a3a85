# frozen_string_literal: true

require_relative "cron_rows"
require_relative "queue_rows"

module Sidekiq
  module Oxide
    module Web
      module Pages
        class OverviewPage < Page
          include QueueRows
          include CronRows

          # Of a recovery. Its own page has the rest.
          MOST_CLASSES = 5

          private

          def template = :overview

          # Those that need a look come first: the dead, and those that do not run the gem.
          def processes
            alive, dead = status["processes"].partition { _1["alive"] }
            stock = worker_fetches.stock_workers.map { _1.merge("alive" => true, "stock" => true) }
            page_of("processes", dead + stock + alive)
          end

          def incidents = page_of("incidents", status["incidents"])

          def class_counts(jobs)
            counts = jobs.filter_map { _1["class"] }.tally.sort_by { |name, count| [-count, name] }
            named = counts.first(MOST_CLASSES).map { |name, count| tag(:bdi, identifier(name), " (#{count})") }
            Html.join([*named, *("…" if counts.size > MOST_CLASSES)], ", ")
          end

          def burials = @burials ||= Readers::BurialReader.new

          def held_jobs_link(process)
            text = t("OxideHoldsJobs", count: process["jobs"])
            process["jobs"].zero? ? text : link(text, "oxide/process", process.slice("identity"))
          end

          def process_state(process)
            return label("danger", "OxideDead") unless process["alive"]

            process["quiet"] ? label("warning", "Quiet") : label("success", "OxideAlive")
          end
        end
      end
    end
  end
end
