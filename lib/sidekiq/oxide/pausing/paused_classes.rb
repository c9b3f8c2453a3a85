# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # The set of paused classes: in Redis, or in memory under Sidekiq::Testing.
      module PausedClasses
        KEY = Native::Keys::PAUSED_CLASSES
        NAME = /\A(?=.{1,255}\z)[[:upper:]][[:word:]]*(::[[:upper:]][[:word:]]*)*\z/
        # Each fetch reads them all, and each is a label of a metric.
        MOST = 100

        @in_memory = Set.new

        class << self
          def name_of(job_class)
            name = job_class.is_a?(Class) ? job_class.name : (job_class.to_s if job_class in String | Symbol)
            name = name.to_s.dup.force_encoding("UTF-8").scrub.delete_prefix("::")
            return name if NAME.match?(name)

            raise ArgumentError, "#{job_class.inspect[0, 300]} is not a class's name, such as Billing::ChargeJob"
          end

          def add(name)
            raise Error, "#{MOST} classes are paused, which is the most; pause a queue" if (names - [name]).size >= MOST

            Core::Setup.testing? ? !@in_memory.add?(name).nil? : Sidekiq.redis { _1.call("SADD", KEY, name) }.positive?
          end

          def remove(name)
            return !@in_memory.delete?(name).nil? if Core::Setup.testing?

            Sidekiq.redis { _1.call("SREM", KEY, name) }.positive?.tap { HeldJobs.return_to_queues(name) }
          end

          def names = Core::Setup.testing? ? @in_memory.to_a : Sidekiq.redis { _1.call("SMEMBERS", KEY) }

          def held_counts
            counts = Core::Setup.testing? ? {} : HeldJobs.counts
            names.sort.to_h { |name| [name, counts.fetch(name, 0)] }
          end
        end
      end
    end
  end
end
