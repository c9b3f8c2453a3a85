# frozen_string_literal: true

require_relative "../limits/limit"

module Sidekiq
  module Oxide
    class Limiter
      # Checks what a Limiter is made and configured with.
      module Options
        SPANS = { second: 1, minute: 60, hour: 3600, day: 86_400 }.freeze
        # Sidekiq Enterprise's keys need a `ttl`. Ours end with their last slot, so it is accepted and has no effect.
        DEFAULTS = { wait_timeout: 5, lock_timeout: 30, policy: :raise, reschedule: 20, backoff: nil, ttl: nil }.freeze
        ACCEPTED = {
          name: ["up to 200 letters, digits and _ - . :", ->(name) { name in Limits::Limit::NAME }],
          size: ["a whole number from 1 to #{Limits::Limit::MOST_SLOTS}", lambda { |size|
            count?(size, 1..Limits::Limit::MOST_SLOTS)
          }],
          span: ["from 0.01 seconds to a year, or one of #{SPANS.keys}", lambda { |span|
            seconds?(span, Limits::Limit::PERIODS)
          }],
          wait_timeout: ["0 seconds or more", ->(timeout) { seconds?(timeout, 0..) }],
          lock_timeout: ["from 0.01 seconds to a year", ->(timeout) { seconds?(timeout, Limits::Limit::PERIODS) }],
          policy: [":raise or :ignore", ->(policy) { policy in :raise | :ignore }],
          reschedule: ["a whole number, 0 or more", ->(count) { count?(count, 0..) }],
          backoff: ["a lambda that returns seconds", ->(backoff) { backoff.nil? || backoff.respond_to?(:call) }]
        }.freeze
        SETTINGS = {
          backoff: ACCEPTED[:backoff],
          errors: ["an array of exception classes", lambda { |errors|
            errors.is_a?(Array) && errors.all? { rescuable?(_1) }
          }]
        }.freeze

        class << self
          # Returns the four as a limiter keeps them. `span` has one item for a rate, and none for the other kinds.
          def check(name, size, span, options)
            unknown = (options.keys - DEFAULTS.keys).first
            raise ArgumentError, "#{unknown} is not one of a limiter's options, #{DEFAULTS.keys.join(", ")}" if unknown

            options = DEFAULTS.merge(options).freeze
            given = { name:, size:, **options.except(:ttl) }
            span.each { given[:span] = SPANS.fetch(_1, _1) }
            given.each do |option, value|
              refuse(name, option, value, ACCEPTED[option].first) unless ACCEPTED[option].last.call(value)
            end
            [-name.to_s, size, given[:span]&.to_f, options]
          end

          def check_used(limiter, used)
            most = limiter.type == :concurrent ? 1 : limiter.size
            refuse(limiter.name, :used, used, "a whole number from 1 to #{most}") unless count?(used, 1..most)
          end

          def check_settings(settings)
            SETTINGS.each do |setting, (accepted, check)|
              next if check.call(settings[setting])

              raise ArgumentError, "#{setting} in Limiter.configure is #{settings[setting].inspect}; " \
                                   "it must be #{accepted}"
            end
          end

          private

          # Some libraries tag their errors with a module.
          def rescuable?(error) = error.is_a?(Class) ? error <= Exception : error.is_a?(Module)

          def count?(value, range) = value.is_a?(Integer) && range.cover?(value)

          def seconds?(value, range) = value.is_a?(Numeric) && range.cover?(value.to_f)

          def refuse(name, option, value, accepted)
            raise ArgumentError, "#{option} of the limiter #{name.inspect} is #{value.inspect}; it must be #{accepted}"
          end
        end
      end
      private_constant :Options
    end
  end
end
