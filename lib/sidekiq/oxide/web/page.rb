# frozen_string_literal: true

require "forwardable"

module Sidekiq
  module Oxide
    module Web
      # A page under the tab. Each subclass names its template, and has what that shows.
      class Page
        extend Forwardable
        include Elements
        include Templates

        # Each part of the tab: its path and its name's key.
        TABS = {
          "oxide" => "Summary",
          "oxide/find" => "OxideFind",
          "oxide/running" => "OxideRunning",
          "oxide/failures" => "Failures",
          "oxide/queues" => "Queues",
          "oxide/batches" => "OxideBatches",
          "oxide/limits" => "OxideLimits",
          "oxide/costs" => "OxideCosts",
          "oxide/cron" => "OxideCron",
          "oxide/audit" => "OxideAudit"
        }.freeze

        def initialize(request)
          @request = request
        end

        def call = request.in_sidekiq_layout(capture { render(:frame) { render(template) } })

        private

        attr_reader :request

        def_delegators :request, :t, :url, :param

        def current_tab = request.here[%r{\Aoxide(/\w+)?}]

        # The page that led here, with its filter and its page's number.
        def back = request.origin(current_tab)

        def status = @status ||= Core::Instance.current.status

        def render(template, ...) = send(:"#{template}_template", ...)

        # What the block writes, or its value if it writes nothing.
        def capture
          outer = @html
          @html = Html.new
          value = yield
          @html.empty? ? @html << value : Html.new(@html.strip)
        ensure
          @html = outer
        end

        def paged(list, total, &) = Paged.new("#{list}_page", param("#{list}_page").to_i, total, &)

        def page_of(list, rows) = paged(list, rows.size) { |offset, count| rows[offset, count] }

        def filter_text = param("filter").to_s.scrub.strip

        # The rows for which the block's text has what the user typed in the filter.
        def filtered(rows)
          wanted = filter_text.downcase
          wanted.empty? ? rows : rows.select { yield(_1).to_s.scrub.downcase.include?(wanted) }
        end

        # For a page whose subject is no more.
        def leave(path, key, **)
          request.tell("warning", key, **)
          request.redirect(path)
        end
      end
    end
  end
end
