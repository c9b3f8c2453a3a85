# frozen_string_literal: true

require_relative "order/review"

module Sidekiq
  module Oxide
    module Limits
      # Looks over a worker's wait lists, for rates that a deploy has removed, and limits that it or a
      # tenant's plan has resized.
      #
      # A list keeps the limits in its name, and a fetch cannot tell one that is gone from one whose class is not loaded
      # yet. So this loads the class of a job that waits, and asks it.
      class WaitListReview
        INTERVAL = 10
        LISTS_SAMPLED = 500
        # The most seconds that one look at a queue spends in the app's blocks, while its new jobs wait.
        LONGEST_RESIZING = 0.5
        # More than any limit can have.
        NO_LIMIT = 1_000_000_000
        # A semaphore, and its limit, in the name of a list. `src/features/limits/lua/wait_lists.lua` has the format.
        SEMAPHORE = %r{\|(([^/|(]+/\d+/?)[^|]*)}
        RESIZE = Core::RedisScript.new("limits/resize")

        # The block takes payloads, and returns the places of the first ones.
        def initialize(config, &places)
          @config = config
          @places = places
          @due = Core::Clock.monotonic
        end

        # Does nothing until the next look is due.
        def call
          return if Core::Clock.monotonic < @due

          @due = Core::Clock.monotonic + INTERVAL
          own_queues = @config.capsules.values.flat_map(&:queues).map(&:to_s)
          queues = (redis("SMEMBERS", Native::Keys::WAITING_QUEUES) & own_queues).each { review(_1) }
          Order::Review.new(every: INTERVAL).call if queues.any? || RuleRegistry.any?
        rescue *REDIS_ERRORS
          # The crate reports an outage, and the next look makes up for this one.
        end

        private

        def redis(*command) = @config.redis { _1.call(*command) }

        def review(queue)
          report_crowding(queue)
          lists = redis("SRANDMEMBER", "#{Native::Keys::WAIT_LISTS_PREFIX}#{queue}", LISTS_SAMPLED)
          found = lists.flat_map { |list| list.scan(SEMAPHORE).map { |semaphore, limit| [limit, semaphore, list] } }
          found.group_by(&:first).each do |limit, uses|
            size = size_of(limit, first_job(queue, uses.first.last)) or next
            RESIZE.call(queue:, limit:, size:, semaphores: uses.map { _1[1] }.uniq)
            resize_keys(queue, uses.uniq { _1[1] }.map(&:last)) if size == Limit::BY_KEY
          end
        end

        def first_job(queue, list) = redis("LINDEX", "#{Native::Keys::WAIT_LIST_PREFIX}#{list}@#{queue}", -1)

        # Asks a job of each list for its sizes again.
        def resize_keys(queue, lists)
          deadline = Core::Clock.monotonic + LONGEST_RESIZING
          lists.shuffle.each_slice(20) do |some|
            payloads = some.filter_map { first_job(queue, _1) }
            while payloads.any? && Core::Clock.monotonic < deadline
              Place.store_notes(queue, @places.call(payloads).tap { payloads.shift(_1.size) })
            end
            break if payloads.any?
          end
        end

        # Nil to leave it. A removed concurrency limit holds no job for long, and spares its backlog a rush.
        def size_of(limit, payload)
          job = Sidekiq.load_json(payload)
          job_class = nil
          @config[:reloader].call { job_class = Core::JobOptions.class_named(Core::Payload.class_of(job)) }
          return unless job_class

          Rules.of(job_class).limits.find { _1.id == limit }&.size || (NO_LIMIT unless limit.split("/")[1] == "0")
        rescue StandardError, ScriptError
          nil
        end

        def report_crowding(queue)
          return if @reported || redis("HEXISTS", "#{Native::Keys::CLASSIFIER_PREFIX}#{queue}", "crowded").zero?

          @reported = true
          Core::Report.warn("Redis is near its maxmemory, so jobs with new limit keys or fair keys wait in line in " \
                            "the queue #{queue}, until those before them have run. Give Redis more memory")
        end
      end
    end
  end
end
