# frozen_string_literal: true

require_relative "limits/waiting_jobs"
require_relative "pausing/held_jobs"
require_relative "queued_jobs/api_patches"
require_relative "queued_jobs/walk"

module Sidekiq
  module Oxide
    # All the jobs of one queue. On stock they would be in `queue:<name>`, but limits, fair shares and paused classes
    # set some aside in other lists. It reads the Redis that Sidekiq's own API would, and stalls it for no long walk.
    class QueuedJobs
      SCRIPT = Core::RedisScript.new("queued/request")
      # A job moves from an earlier kind of list to a later one, so a search in this order meets it.
      # That is also roughly from the newest job to the oldest, which is how Sidekiq lists a queue.
      KINDS = ["queue", *Native::LISTS_SET_ASIDE].map(&:-@).freeze
      SET_ASIDE = KINDS.drop(1).freeze
      LISTS_A_REQUEST = 200

      # `jobs` is how many it had when it was found.
      List = Data.define(:kind, :name, :key, :jobs)

      class << self
        def install_in_api = ApiPatches.install

        # Nil if the queue surely has no job set aside. Such a queue costs no script.
        def of(name)
          signs = pipelined([["SISMEMBER", Limits::WaitingJobs::QUEUES, name], ["EXISTS", Pausing::HeldJobs::INDEX]])
          new(name) if signs.any?(1)
        end

        # One for each queue that may have jobs set aside.
        def all
          any = Sidekiq.redis { _1.call("EXISTS", Limits::WaitingJobs::QUEUES, Pausing::HeldJobs::INDEX) }.positive?
          any ? (Limits::WaitingJobs.queues | Pausing::HeldJobs.queues).map { new(_1) } : []
        end

        def pipelined(commands) = Sidekiq.redis { |redis| redis.pipelined { |all| commands.each { all.call(*_1) } } }
      end

      attr_reader :name

      def initialize(name)
        @name = name
      end

      def size = request("count").sum

      def set_aside_size = request("count").last

      # The age in seconds of the oldest job that is set aside and that more workers could start.
      def set_aside_latency
        # Sidekiq 7 stamps in seconds, with a fraction, and 8 in milliseconds.
        times = request("stamps").map { |stamp| stamp.to_f / (stamp.to_f > 1e11 ? 1000 : 1) }
        times.empty? ? 0.0 : [Time.now.to_f - times.min, 0.0].max
      end

      # Those that have jobs. They are looked up only when their turn has come, since a job may just have moved there.
      def lists(kind)
        Enumerator.new do |lists|
          cursor = "0"
          loop do
            cursor, found = request("lists", kind:, cursor:)
            found.each { |list| lists << List.new(kind, *list) }
            break if cursor == "0"
          end
        end
      end

      # Yields each job of these kinds of list, as its payload and its list.
      def each(kinds = KINDS, walk = Walk.new, &)
        kinds.each { |kind| walk.call(lists(kind), &) }
      end

      # The payloads at these positions, counted from the newest job or from the oldest.
      def page(offset, count, oldest_first:)
        commands = []
        all = Enumerator::Chain.new(*KINDS.map { lists(_1) })
        (oldest_first ? all.reverse_each : all).each do |list|
          first = offset.clamp(0..)
          last = [offset + count, list.jobs].min - 1
          commands << ["LRANGE", list.key, *(oldest_first ? [~last, ~first] : [first, last])] if first <= last
          break if (offset -= list.jobs) + count <= 0
        end
        QueuedJobs.pipelined(commands).flat_map { |payloads| oldest_first ? payloads.reverse : payloads }
      end

      # The same as Sidekiq's `delete`, but the job ends in that step. With `later`, only its lock does; see
      # Ending::Visit.
      def remove_listed(payload, later: false) = remove_from(List.new("queue", "", nil, nil), payload, later)

      # Removes one job that is set aside, and says whether there was one. Its last known list spares the search.
      def remove(payload, last_list = nil, later: false)
        return true if last_list && remove_from(last_list, payload, later)

        SET_ASIDE.any? do |kind|
          lists(kind).each_slice(LISTS_A_REQUEST).any? do |some|
            positions = QueuedJobs.pipelined(some.map { |list| ["LPOS", list.key, payload] })
            some.zip(positions).any? { |list, position| position && remove_from(list, payload, later) }
          end
        end
      end

      private

      def remove_from(list, payload, later)
        request("remove", kind: list.kind, list: list.name, payload:, ends_later: later ? true : false) == 1
      end

      def request(verb, **) = SCRIPT.call(verb:, queue: name, **)
    end
    private_constant :QueuedJobs
  end
end
