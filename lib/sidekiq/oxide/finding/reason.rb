# frozen_string_literal: true

require_relative "../batch"
require_relative "../limits/order/waiting_key"
require_relative "../pausing"

module Sidekiq
  module Oxide
    module Finding
      # Says why a stored job is not running.
      class Reason
        SEMAPHORE = %r{\|(([^/|]+)/(\d+)(?:/([^|]+))?)}

        def initialize(stored)
          @stored = stored
          @job = stored.job
          @place = stored.place
        end

        def sentence
          return "Its batch is cancelled, so it does not start." if in_cancelled_batch?

          case @place.state
          when :unsent then "It is in the outbox of the database #{@place.name}, and has yet to be sent."
          when :interrupted then "Its worker has stopped answering, and another is about to return it to its queue."
          when :scheduled then scheduled
          when :retrying then "It failed#{with_error}, and waits for its retry."
          when :dead then "It failed for good#{with_error}, and runs only if someone retries it."
          when :queued, :waiting, :held then in_queue
          end
        end

        private

        def in_cancelled_batch?
          return false if !Places::PENDING.include?(@place.state) || @job[Batch::Membership::CALLBACK]

          bid = @job[Batch::Membership::KEY].to_s[/\A[^:]+/]
          bid && Batch::Status.new(bid).cancelled?
        rescue Batch::NoSuchBatch
          false
        end

        def with_error = (" with #{@job["error_class"]}" if @job["error_class"])

        def scheduled
          return "It has asked to snooze, and runs again when it is due." if @job["oxide_snoozes"]
          return "It is debounced, and runs once no equal job has been pushed for a while." if debouncing?
          return "A Limiter has refused it, and it tries again when it is due." if @job["overrated"]
          return "It waits for its twin, which is running." if behind_twin?

          executions = Core::ActiveJobSupport.data(@job)&.fetch("executions", nil).to_i
          executions.positive? ? "Active Job runs it again when it is due." : "It is not due yet."
        end

        def debouncing? = @job["oxide_debounce"] && !@job["enqueued_at"]

        def behind_twin?
          return true if @job["oxide_debounce"]

          digest = @job["oxide_lock"].to_s[/\A\h+/] or return false
          redis("HVALS", "#{Native::Keys::UNIQUE_LINE_PREFIX}#{digest}").include?(@stored.entry.payload)
        end

        def in_queue
          return "It is in a test's fake queue." unless @stored.entry.mark

          obstacle || case @place.kind
                      when "queue" then "It waits for a free thread#{behind("queue:#{@place.queue}")}."
                      when "unclassified" then "It waits for a worker to find its keys."
                      when "wait_list" then @place.name.start_with?(Limits::Order::LINE) ? in_line : in_wait_list
                      else "Its class has been resumed, and it waits for a free thread."
                      end
        end

        def obstacle
          return "Its class is paused." if redis("SISMEMBER", Native::Keys::PAUSED_CLASSES, class_name) == 1
          return "Its queue is paused." if Pausing::PausedQueues.include?(@place.queue)

          "No worker serves its queue." if Sidekiq::ProcessSet.new(false).none? { _1.queues&.include?(@place.queue) }
        end

        def class_name = Core::Payload.class_name(@job)

        def in_wait_list
          _, name, period, key = @place.name.scan(SEMAPHORE).find do |semaphore,|
            redis("ZSCORE", "#{Native::Keys::BLOCKED_PREFIX}#{semaphore}@#{@place.queue}", @place.name)
          end
          limit = "the #{period == "0" ? "concurrency" : "rate"} limit #{name}#{for_key(key)}" if name
          "It waits for #{limit ? "a slot of #{limit}" : "its turn"}#{behind(list_key)}."
        end

        def in_line
          head = Limits::Order::WaitingKey.of_line(@place.name)
          _, name, _, key = @place.name.match(SEMAPHORE).captures
          waits = "It waits for the earlier jobs of the ordered limit #{name}#{for_key(key)}#{behind(list_key)}."
          return waits unless head

          "#{waits} Their head, job #{head.id}, #{head.stopped? ? "has died and stopped the key" : "is to run again"}."
        end

        def list_key = "#{Native::Keys::WAIT_LIST_PREFIX}#{@place.name}@#{@place.queue}"

        # A digest's text is noted, unless it is a secret.
        def for_key(key)
          return unless key

          " for the key #{redis("HGET", "#{Native::Keys::KEY_NOTES_PREFIX}#{@place.queue}", "text:#{key}") || key}"
        end

        def behind(list)
          ahead = redis("LLEN", list) - 1 - @stored.entry.mark
          ", behind #{Core::Readable.count(ahead, "other job")}" if ahead.positive?
        end

        def redis(*command) = Sidekiq.redis { _1.call(*command) }
      end
    end
  end
end
