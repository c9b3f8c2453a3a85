# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # The `sidekiq_options` that features add. Each feature checks its own.
      module JobOptions
        # Beyond this, a number is more likely a timestamp than a span of time.
        LONGEST_LIFE = 1_000_000_000
        LIFE = "a number of seconds above 0, or a duration"

        # Has the features check a class's options as it declares them, and before it keeps them.
        module Declaration
          def sidekiq_options(options = {})
            JobOptions.check_declaration(self, options.to_h.transform_keys(&:to_s))
            super
          end
        end

        Patches.apply(Job::Options::ClassMethods, Declaration)

        class << self
          def used_by?(job) = option_test.call(job)

          def option_test = @option_test ||= Payload.test_for_any(Features.call(:options).flatten)

          # Sidekiq has taken a job out of Redis before it pushes it again, so refusing that would lose it.
          def check(job) = (Features.call(:check_options, job) unless job.key?("enqueued_at") || job.key?("failed_at"))

          # With the gem off no option applies, so a wrong one must not keep its class from loading.
          def check_declaration(job_class, given)
            job = job_class.get_sidekiq_options.merge(given, "class" => job_class.to_s)
            Features.call(:check_declaration, job, given.keys)
          rescue ArgumentError => e
            Setup.configuration.enabled ? raise : Report.warn(e.message)
          end

          # A subclass may set `needed` to false, and so turn both off.
          def refuse_alone(job, option, needed)
            return if !job[option] || job.key?(needed)

            raise ArgumentError, "#{option} of #{Payload.class_name(job)} does nothing without #{needed}"
          end

          # Refuses what is no span of time, and makes a duration a plain number.
          def check_life(job, option)
            life = job[option] or return
            refuse job, option, LIFE unless life?(life)
            job[option] = life.to_f unless life in Integer
          end

          def life?(value) = value.is_a?(Numeric) && value.to_f.positive? && value.to_f < LONGEST_LIFE

          def refuse(job, option, accepted)
            given = job[option].inspect[0, 100]
            raise ArgumentError, "#{option} of #{Payload.class_name(job)} is #{given}; it must be #{accepted}"
          end

          # The class whose options the job has: for Active Job, the wrapped one.
          def class_of(instance, job) = job["wrapped"] ? class_named(job["wrapped"]) : instance.class

          # A class that is missing fails the job later, in the usual way.
          def class_named(name)
            name.is_a?(Module) ? name : Object.const_get(name.to_s)
          rescue NameError
            nil
          end

          # A job that was pushed by its name, or before its class had the option, does not carry it.
          def class_option(job_class, option)
            job_class.get_sidekiq_options[option] if job_class.respond_to?(:get_sidekiq_options)
          end
        end
      end
    end
  end
end
