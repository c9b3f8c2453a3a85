# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Access
      # Stands before every route of the Web UI, and behind the app's own middleware, which has set up its user by then.
      class Guard
        # In the Rack environment, for the page or the action that serves the request.
        VISITOR = "sidekiq_oxide.visitor"
        AUDIT_ENTRY = "sidekiq_oxide.audit_entry"

        # For Sidekiq's Rack application.
        module Patch
          def call(env) = Guard.new(env).call { super(env) }
        end

        def initialize(env)
          @request = Rack::Request.new(env)
          @visitor = env[VISITOR] = Visitor.new(@request)
        end

        # The block serves the request.
        def call(&)
          form = Access.form_for(@request)
          who = @visitor.name_for(form.action) or return refuse(form.action)

          without_refused_buttons(form.action == :view ? yield : recorded(form, who, &))
        end

        private

        def recorded(form, who, &)
          entry = @request.env[AUDIT_ENTRY] = Audit::Entry.new(who:, via: "web", from: @request.ip, action: form.action)
          entry.subject, entry.count = on_shown_redis(&form.effect) if form.effect
          Audit.record(entry, &)
        end

        # Sidekiq 8 can be told to show another Redis than the default one.
        def on_shown_redis(&) = @request.env[:redis_pool] ? Sidekiq::Client.via(@request.env[:redis_pool], &) : yield

        # Refusals stay out of the audit's list, from which anyone could otherwise push the real actions.
        def refuse(action)
          return Notice.new(403, "Not allowed", "You may not view this page.").response if action == :view

          Core::Report.warn("refused #{action} at #{@request.path[0, 200].dump} from #{@request.ip.to_s[0, 50].dump}")
          Notice.new(403, "Not allowed", "You may not #{action} here. Nothing was changed.")
                .response(back: "#{@request.script_name}/")
        end

        def without_refused_buttons(response)
          status, headers, body = response
          is_page = body.is_a?(Array) && headers.any? { |name, value| "#{name}:#{value}".match?(%r{-type:text/html}i) }
          return response unless Access.policy && is_page

          html = Buttons.new(@request, @visitor).remove_refused(body.join)
          [status, headers.reject { |name, _| name.casecmp?("content-length") }, [html]]
        end
      end
    end
  end
end
