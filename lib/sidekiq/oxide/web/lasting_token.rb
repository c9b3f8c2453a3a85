# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # Before 8.1, Sidekiq draws a new CSRF token at each post, so every page that was already open answers with a bare
      # 403. The tab's own posts keep the session's token, as Rails does. It is checked all the same.
      module LastingToken
        private

        def accept?(env)
          return super unless env["PATH_INFO"].start_with?("/oxide/")

          token = session(env)[:csrf]
          super.tap { |is_accepted| session(env)[:csrf] = token if is_accepted && token }
        end
      end
    end
  end
end
