# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      module Pages
        class CostsPage < Page
          # Each field that the classes can be ranked by, and its name's key.
          ORDERS = { "seconds" => "Time", "cpu_seconds" => "OxideCPU", "runs" => "OxideRuns", "failures" => "Failures",
                     "allocations" => "OxideObjects", "memory_growth_bytes" => "OxideMemoryGrowth" }.freeze

          private

          def template = :costs

          def costs = @costs ||= Telemetry::ClassCosts.of_fleet

          def order = ORDERS.key?(param("order")) ? param("order") : "seconds"

          def classes
            page_of("classes", filtered(costs["classes"]) { _1["class"] }.sort_by { [-_1[order], _1["class"]] })
          end

          def total = @total ||= costs["classes"].sum { _1[order] }

          def share_meter(cost)
            render :meter, total:, parts: { "info" => cost[order] }, text: Wording.percentage(cost[order], total)
          end

          # A class's total of a field and, under it, that of an average run. The block words each.
          def total_and_average(cost, field)
            average = detail(t("OxidePerRun", amount: yield(cost[field].fdiv(cost["runs"])))) if cost["runs"].positive?
            Html.join([tag(:bdi, yield(cost[field])), average])
          end
        end
      end
    end
  end
end
