# frozen_string_literal: true

module Sidekiq
  module Oxide
    module ReliablePush
      # Tells errors that pass by themselves from those that need a person, such as a full Redis or a wrong password.
      module Outage
        # Redis 6.2 quotes the code of a command that failed inside a script.
        PASSING_REFUSAL = /(\A|: -)(#{Native::PASSING_CODES.join("|")}) |\AERR max number of clients/
        # As a word of OpenSSL's, and not as part of a host's name.
        BAD_CERTIFICATE = / certificate( |\z)/

        def self.shown_by?(error)
          case error
          when RedisClient::CommandError then PASSING_REFUSAL.match?(error.message.b)
          when RedisClient::ConnectionError then !BAD_CERTIFICATE.match?(error.message.b)
          # When Redis goes silent, the first pushes take every connection, and the others meet this.
          else error.is_a?(ConnectionPool::TimeoutError)
          end
        end
      end
    end
  end
end
