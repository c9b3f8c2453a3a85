# frozen_string_literal: true

require_relative "backend"
require_relative "push/count"
require_relative "push/recorder"
require_relative "push/recording"
require_relative "push/sink"
require_relative "push/stored_jobs"
require_relative "push/succession"
require_relative "push_scope"

module Sidekiq
  module Oxide
    module Core
      # The jobs of one `push` or `push_bulk`, once they have passed the client middleware.
      #
      # Each feature's `on_push` may change it, and then one sink takes it. A sink has `take(push)`, in which it calls
      # `write`, and `drop` for each job that it has left out. Its `redis?` says whether the jobs are then in Redis.
      class Push
        SINKS = Backend.new(live: Sink.new(true), test: Sink.new(false))

        class << self
          # Stands around Sidekiq's own write, which is the block. A plain push takes that, and makes no Push.
          def call(client, jobs)
            return new(client, jobs).deliver_for_client unless plain?(jobs)

            is_new = Setup.active? && new_job?(jobs.first)
            yield.tap { Count.of_one_class(jobs) if is_new }
          end

          # Sidekiq pushes a job again when it comes due, is retried by hand or was interrupted.
          def new_job?(job) = !(job.nil? || job["enqueued_at"] || job["retry_count"] || Recording.due?(job))

          # What takes a push to this pool that is made here, unless a step chooses another.
          def sink_for(pool) = Recording.of(pool) || SINKS.current

          # The fields of a payload by which something waits for the job. A successor takes them over.
          def ties = @ties ||= Features.call(:ties).flatten.freeze

          # `dropped` has, by jid, the jid of the job that stands in for each that was left out.
          def tell(listeners, jobs, dropped)
            return listeners.each { _1.call(jobs, []) } if dropped.empty?

            left_out, written = jobs.partition { dropped.key?(_1["jid"].to_s) }
            pairs = left_out.map { [_1, dropped[_1["jid"].to_s]] }
            listeners.each { _1.call(written, pairs) }
          end

          def follow_settings = @has_field = @conditions = @steps = nil

          def steps
            @steps ||= Setup.active? ? [Succession, *Features.with(:on_push), Count] : Features.with(:steps_when_off?)
          end

          private

          def plain?(jobs)
            execution = Execution.current
            has_field = @has_field ||= Payload.test_for_any(Features.call(:push_fields).flatten)
            conditions = @conditions ||= Features.call(:push_condition).compact
            is_watched = PushScope.any_open? || conditions.any?(&:call)
            jobs.none? { |job| is_watched || has_field.call(job) || execution&.successor&.same_job?(job) }
          end
        end

        attr_reader :jobs
        # The fields that the first job had before any step.
        attr_reader :given_fields
        # Each is called once the sink has answered: with the jobs that were written, and with a pair for each that was
        # dropped, of the job and the jid of the one that stands in for it.
        attr_reader :listeners
        # By jid, a write that goes just before the job's own: `[kind, name, seconds]`. Its feature's Lua may refuse it,
        # and the job is then left out.
        attr_reader :guards
        # The jobs as they are to be written. A step puts copies here, so that the app's own hashes stay as they are.
        attr_accessor :stored, :sink

        def initialize(client, jobs, steps: Push.steps, listeners: [], is_new: Push.new_job?(jobs.first))
          @client = client
          @stored = @jobs = jobs
          @steps = steps.dup
          @listeners = listeners.dup
          @is_new = is_new
          @given_fields = jobs.first.keys
          @sink = Push.sink_for(pool)
          @guards = {}
          @dropped = {}
        end

        def pool = @client.redis_pool

        def new? = @is_new

        # The rest of this push's way, for some of its jobs or for copies of them.
        def with(jobs) = Push.new(@client, jobs, steps: @steps, listeners:, is_new: new?)

        # The app may change a job's arguments once its push has returned.
        def copy = with(Sidekiq.load_json(Sidekiq.dump_json(jobs)))

        # Runs the steps that are left, and then the sink. A step that returns `:taken` ends this: it has refused the
        # push, or will deliver it later.
        def deliver(sink = @sink)
          @sink = sink
          while (step = @steps.shift)
            return if step.on_push(self) == :taken
          end
          @sink.take(self)
          Push.tell(listeners, jobs, @dropped)
        end

        # Sidekiq's client returns each hash's jid, and its callers take nil for a job that was not pushed.
        def deliver_for_client
          deliver
          jobs.each { |job| job["jid"] = nil if dropped?(job) }
          true
        end

        def drop(jid, stand_in) = @dropped[jid.to_s] = stand_in

        def dropped?(job) = @dropped.key?(job["jid"].to_s)

        # Has Sidekiq write the jobs that are not dropped; see Patches::Client.write.
        def write(pipeline = nil, &)
          kept = stored.reject { dropped?(_1) }
          Patches::Client.write(@client, kept, pipeline, &) if kept.any?
        end

        # For the block of `write`. Returns what Sidekiq would write, in groups that must not be parted.
        #
        # After a failover Sidekiq comes with the same jobs again, some of which may have been dropped meanwhile.
        def record(pipeline, jobs)
          kept = jobs.reject { dropped?(_1) }
          (guards.any? ? kept.zip : [kept]).map do |group|
            guards.slice(group.first["jid"]).values.tap { |writes| yield Recorder.new(pipeline, writes), group }
          end
        end
      end
    end
  end
end
