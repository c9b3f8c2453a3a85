# frozen_string_literal: true

require_relative "replicas/groups"
require_relative "replicas/watch"

module Sidekiq
  module Oxide
    # `wait_for_replicas`. Other features call this around the writes and the starts that guard their promises.
    module Replicas
      class << self
        def server_part(server) = Watch.new(server)

        # Returns the block's value once the replicas have what it wrote through the pool. The block must be safe to
        # repeat: if a failover loses the write, it runs again on the new master, and is given true.
        def write(pool = Sidekiq.redis_pool, &)
          pool.with do |redis|
            group = Groups.current.of(redis)
            group ? group.write(redis, &) : yield(false)
          end
        end

        # Whether a fetched job that must not be repeated may start. If not, its attempt has been ended.
        # `once` is for a job that nothing would queue again, and `recorded` is Redis's answer to its start.
        def start?(execution, once: false, recorded: true)
          case Groups.current.of_worker.await_start(execution, once:, recorded:)
          when :now then true
          when :superseded then drop(execution)
          else execution.give_up
          end
        end

        private

        def drop(execution)
          job = execution.job_hash
          Core::Report.info("#{Core::Payload.class_name(job)} job #{job["jid"]} does not start here, because after " \
                            "a failover the master has its own copy")
          execution.give_up([[:superseded]])
        end
      end
    end
    private_constant :Replicas
  end
end
