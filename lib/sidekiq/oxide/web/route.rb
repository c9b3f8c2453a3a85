# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # Serves a request with a page or an action, or else says why it cannot.
      module Route
        class << self
          def serve(handler, request)
            handler.new(request).call
          rescue Request::Unusable => e
            give_up(request, e, 400, "OxideUnusable", e.message)
          rescue Request::Refused => e
            give_up(request, e, 403, "OxideRefused", request.t("OxideRefusedAction"))
          rescue RedisError, *REDIS_ERRORS => e
            Core::Report.warn("the Web UI cannot use Redis: #{e.class}")
            consequence = request.t(request.audit ? "OxideMayBePartlyDone" : "OxideTryAgain")
            give_up(request, e, 503, "OxideNoRedis", "#{request.t("OxideRedisFailed", error: e.class)} #{consequence}")
          end

          private

          def give_up(request, error, status, title, text)
            request.audit&.stopped_by = error
            Access::Notice.new(status, request.t(title), text)
                          .response(back: request.url(request.origin("oxide")), back_text: request.t("GoBack"))
          end
        end
      end
    end
  end
end
