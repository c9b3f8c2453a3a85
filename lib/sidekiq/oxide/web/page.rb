# frozen_string_literal: true

require "erb"

module Sidekiq
  module Oxide
    module Web
      # The fleet's status, in the shapes that the tab shows.
      class Page
        CHART_WIDTH = 120
        CHART_HEIGHT = 24
        # A run is pushed well within this; later than that, something is wrong.
        OVERDUE_SECONDS = 5

        attr_reader :processes, :queues, :incidents, :cron

        def initialize(status)
          @processes, @queues, @incidents, @cron = status.values_at("processes", "queues", "incidents", "cron")
          @backlog = status["backlog"].sort_by { |point| point["at"] }.map { |point| point["sizes"] }
        end

        def state(process)
          return %w[dead danger] unless process["alive"]

          process["quiet"] ? %w[quiet warning] : %w[alive success]
        end

        def overdue?(entry) = entry["overdue"] > OVERDUE_SECONDS

        def seconds(value) = value ? format("%.1f s", value) : "unknown"

        def queue_path(queue) = "queues/#{ERB::Util.url_encode(queue["name"])}"

        def dead_path(pill) = "morgue/#{ERB::Util.url_encode("#{pill["at"]}-#{pill["jid"]}")}"

        def charted? = @backlog.any?

        # The queue's recent sizes and its size now, as inline SVG.
        def chart(queue)
          sizes = @backlog.map { |point| point.fetch(queue["name"], 0) } << queue["size"]
          peak = sizes.max
          sizes = [0, 0] if peak.zero?
          points = sizes.each_with_index.map do |size, index|
            rise = size * (CHART_HEIGHT - 2) / [peak, 1].max
            "#{index * CHART_WIDTH / (sizes.size - 1)},#{CHART_HEIGHT - 1 - rise}"
          end
          %(<svg class="oxide-chart" width="#{CHART_WIDTH}" height="#{CHART_HEIGHT}" role="img">) +
            %(<title>Peak: #{peak} jobs</title><polyline points="#{points.join(" ")}"/></svg>)
        end
      end
    end
  end
end
