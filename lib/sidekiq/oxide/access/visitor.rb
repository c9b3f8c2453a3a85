# frozen_string_literal: true

require "stringio"

module Sidekiq
  module Oxide
    module Access
      # Whoever sent a request, as the app's policy sees them.
      class Visitor
        # Where Rack and Rails keep what they have parsed of a request.
        PARSED = /\A(rack\.request\.(form|query)|action_dispatch\.request\.(\w*parameters|content_type))|\ARAW_POST/

        def initialize(request)
          @request = request
        end

        # Their name, or nil if they may not. A name can be empty: the policy need not know one.
        def name_for(action, request = @request)
          who = Access.policy ? Access.policy.call(request, action) : true
          name_of(who) if who
        rescue StandardError, ScriptError => e
          # A page asks about each of its buttons.
          Core::Report.error(e, context: "sidekiq-oxide: the authorize block raised, and so refuses") unless @reported
          @reported = true
          nil
        end

        # Asks with the request that the form would send, so that a policy may go by its method, path or parameters.
        def may_post?(path, fields)
          return true unless Access.policy

          request = post(path, fields)
          !name_for(Access.form_for(request).action, request).nil?
        end

        private

        def name_of(who)
          return @request.env["REMOTE_USER"].to_s if who == true

          # A record's own `to_s` is an address in memory.
          who.respond_to?(:id) && who.to_s.start_with?("#<") ? "#{who.class} #{who.id}" : who.to_s
        end

        def post(path, fields)
          body = URI.encode_www_form(fields)
          path, query = path.split("?", 2)
          env = @request.env.reject { |key, _| key.is_a?(String) && PARSED.match?(key) }
          Rack::Request.new(env.merge("REQUEST_METHOD" => "POST", "PATH_INFO" => path, "QUERY_STRING" => query.to_s,
                                      "CONTENT_TYPE" => "application/x-www-form-urlencoded",
                                      "CONTENT_LENGTH" => body.bytesize.to_s, "rack.input" => StringIO.new(body.b)))
        end
      end
    end
  end
end
