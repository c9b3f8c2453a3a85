# frozen_string_literal: true

require "cgi/escape"

module Sidekiq
  module Oxide
    module Access
      # Takes the buttons that would be refused out of a finished page, since Sidekiq's templates have no hook for that.
      # It protects nothing: a button that is missed here is still refused.
      class Buttons
        ATTRIBUTES = /(?:[^>"']|"[^"]*"|'[^']*')*+/
        FORM = %r{<form\b(#{ATTRIBUTES})>.*?</form>}mi
        INPUT = /<input\b(#{ATTRIBUTES})>/i
        CONTROL = %r{<input\b(#{ATTRIBUTES})>|<button\b(#{ATTRIBUTES})>.*?</button>}mi

        def initialize(request, visitor)
          @request = request
          @visitor = visitor
        end

        # A page can have any bytes of a job.
        def remove_refused(html)
          html.b.gsub(FORM) { |form| without_refused(form, attributes(Regexp.last_match(1))) }
              .force_encoding(html.encoding)
        end

        private

        def without_refused(form, own)
          return form unless own["method"]&.casecmp?("post") || CHANGING_LINK.match?(own["action"])

          hidden = form.scan(INPUT).map { attributes(_1.first) }.select { _1["type"] == "hidden" }
          answers = []
          rest = form.gsub(CONTROL) do |tag|
            control = attributes(Regexp.last_match(1) || Regexp.last_match(2))
            next tag unless control.fetch("type") { "submit" if tag.match?(/\A<button/i) } == "submit"

            answers << allowed?(control["formaction"] || own["action"], [*hidden, control])
            answers.last ? tag : ""
          end
          # Sidekiq's lists of jobs stand inside their forms. Any other form is of no use without a button.
          answers.uniq == [false] && !rest.match?(/<(table|a)\b/i) ? "" : rest
        end

        def allowed?(address, controls)
          address = @request.path if address.to_s.empty?
          return true unless address.start_with?("#{@request.script_name}/")

          fields = controls.select { _1["name"] }.map { [_1["name"], _1.fetch("value", "")] }
          @visitor.may_post?(address.delete_prefix(@request.script_name), fields)
        end

        def attributes(text)
          text.scan(/([\w-]+)\s*=\s*(?:"([^"]*)"|'([^']*)'|([^\s>]+))/).to_h do |name, *values|
            [name.downcase, CGI.unescapeHTML(values.compact.first.force_encoding("UTF-8").scrub)]
          end
        end
      end
    end
  end
end
