# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The set of paused classes.
      module PausedClasses
        KEY = Native::Keys::PAUSED_CLASSES
        NAME = /\A(?=.{1,255}\z)[[:upper:]][[:word:]]*(::[[:upper:]][[:word:]]*)*\z/
        # Each fetch reads them all, and each is a label of a metric.
        MOST = 100

        class << self
          def name_of(job_class)
            name = job_class.is_a?(Class) ? job_class.name : (job_class.to_s if job_class in String | Symbol)
            name = name.to_s.dup.force_encoding("UTF-8").scrub.delete_prefix("::")
            return name if NAME.match?(name)

            raise ArgumentError, "#{job_class.inspect[0, 300]} is not a class's name, such as Billing::ChargeJob"
          end

          def add(name)
            raise Error, "#{MOST} classes are paused, which is the most; pause a queue" if (names - [name]).size >= MOST

            STORE.current.add(KEY, name)
          end

          def remove(name) = STORE.current.remove(KEY, name).tap { STORE.current.return_held_jobs(name) }

          def names = STORE.current.names(KEY)

          def held_counts
            counts = STORE.current.held_counts
            names.sort.to_h { |name| [name, counts.fetch(name, 0)] }
          end
        end
      end
    end
  end
end
