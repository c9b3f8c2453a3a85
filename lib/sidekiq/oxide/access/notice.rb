# frozen_string_literal: true

require "erb"

module Sidekiq
  module Oxide
    module Access
      # A page that only says what happened. It lacks Sidekiq's layout, which reads Redis and shows its figures.
      class Notice
        HEADERS = { "content-type" => "text/html; charset=utf-8", "cache-control" => "private, no-store",
                    "content-security-policy" => "default-src 'none'; style-src 'unsafe-inline'",
                    "x-content-type-options" => "nosniff" }.freeze

        def initialize(status, title, text)
          @status = status
          @title = title
          @text = text
        end

        # For Rack.
        def response(back: nil, back_text: "Go back")
          link = %(<p><a href="#{escape(back)}">#{escape(back_text)}</a></p>) if back
          [@status, HEADERS.dup, [<<~HTML]]
            <!doctype html>
            <meta name="viewport" content="width=device-width">
            <meta name="color-scheme" content="light dark">
            <title>#{escape(@title)}</title>
            <style>body { font: 16px/1.5 system-ui, sans-serif; margin: 4em auto; max-width: 36em; padding: 0 1em; }</style>
            <main dir="auto"><h1>#{escape(@title)}</h1> <p>#{escape(@text)}</p> #{link}</main>
          HTML
        end

        private

        def escape(text) = ERB::Util.html_escape(text)
      end
    end
  end
end
