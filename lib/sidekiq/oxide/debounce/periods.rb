# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Debounce
      # A job's two options: the quiet after which it runs, and the longest that it can be put off.
      module Periods
        # Without `debounce_max`, a job is put off for this many periods of quiet.
        DEFAULT_MAX = 10

        class << self
          # sidekiq-debounce and sidekiq-debouncer have an option of the same name.
          def displaced? = defined?(Sidekiq::Debounce) || defined?(Sidekiq::Debouncer)

          def wanted_by?(job) = job["debounce"] && !displaced?

          # In seconds.
          def of(job)
            quiet = job["debounce"].to_f
            [quiet, (job["debounce_max"] || (quiet * DEFAULT_MAX)).to_f]
          end

          def check(job)
            return unless wanted_by?(job)

            %w[debounce debounce_max].each { Core::JobOptions.check_life(job, _1) }
            quiet, longest = of(job)
            Core::JobOptions.refuse(job, "debounce_max", "at least its debounce of #{quiet} s") if longest < quiet
          end

          def check_declaration(job, given)
            return if displaced? || !given.intersect?(%w[debounce debounce_max])

            Core::JobOptions.refuse_alone(job, "debounce_max", "debounce")
            check(job)
          end
        end
      end
    end
  end
end
