# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # An entry's `cron`, as a line that the crate reads. Natural language is left to the app's own Fugit.
      class Line
        # The Monday from which the crate counts the weeks of `mon%2`, as Fugit does unless the app says otherwise.
        FIRST_WEEK = "2018-12-31"
        WORDS = /\A[a-z]/i

        # The zone for lines without one, and a warning if that may surprise.
        def self.default_zone(rails_zone = (Time.zone if Time.respond_to?(:zone)))
          Native::Cron.default_zone(ENV.fetch("TZ", nil), rails_zone&.tzinfo&.name)
        end

        attr_reader :text, :warning

        # `zone` is for a line that names none.
        def initialize(written, zone = nil)
          read(written)
          return if zone.nil? || Native::Cron.check_line(text, zone)

          @text = "#{text} #{zone}"
          check
        end

        private

        def read(written)
          @text = written
          check
        rescue ConfigurationError => e
          @text = translate(written, e)
          check
        end

        def check
          Native::Cron.check_line(text, Line.default_zone.first)
          return unless text.include?("%") && defined?(EtOrbi.rweek_ref) && EtOrbi.rweek_ref != FIRST_WEEK

          raise ConfigurationError, "% counts weeks from #{FIRST_WEEK}, but EtOrbi.rweek_ref is #{EtOrbi.rweek_ref}"
        end

        def translate(written, refusal)
          unless load_fugit
            raise refusal unless written.match?(WORDS)

            raise ConfigurationError, "#{refusal.message}. Natural language needs the fugit gem in your Gemfile"
          end
          first, *others = fugit_lines(written)
          raise refusal unless first

          if others.any?
            @warning = "#{written.inspect} runs only as #{first.inspect}, as in sidekiq-cron. " \
                       "Add an entry for each of #{others.inspect}"
          end
          first
        end

        def fugit_lines(written)
          Array(Fugit.parse_nat(written, multi: true)).map(&:to_cron_s)
        rescue StandardError => e
          raise ConfigurationError, "Fugit cannot read #{written.inspect}: #{e.message}"
        end

        def load_fugit
          require "fugit"
          true
        rescue LoadError
          false
        end
      end
    end
  end
end
