# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Sizing < Core::ServerPart
      # Only a worker with `max_concurrency` has these.
      module Patches
        def self.install
          patches = { Sidekiq::Manager => Manager, Sidekiq::Processor => Processor, Sidekiq::Launcher => Launcher,
                      Sidekiq::Config => Config, ::ConnectionPool => Pool }
          patches.each { |owner, patch| Core::Patches.apply(owner, patch) }
          return unless defined?(ActiveSupport.on_load)

          ActiveSupport.on_load(:active_record) do
            Core::Patches.apply(ActiveRecord::ConnectionAdapters::ConnectionPool, DatabasePool)
          end
        end

        # Sidekiq replaces each processor that ends, so that it keeps `@count` of them.
        module Manager
          def processor_count = @count

          def add_processor
            @plock.synchronize do
              workers << Sidekiq::Processor.new(capsule, &method(:processor_result)).tap(&:start)
              @count += 1
            end
          end
        end

        module Processor
          private

          def run
            @oxide_crew = Sizing.current&.crew_of(capsule) or return super
            @oxide_pools = Sizing.current&.pools
            @oxide_crew.serve { super }
          end

          def process_one
            super
            @oxide_pools&.release_leases(capsule)
            @oxide_crew&.park_if_spare
          end
        end

        # The heartbeat is what the Busy page and Sidekiq::ProcessSet read.
        module Launcher
          private

          def to_json(*)
            sizes = Sizing.current&.sizes or return super
            info = Sidekiq.load_json(super)
            info["concurrency"] &&= config.total_concurrency
            info["configured_concurrency"] = config.capsules.each_value.sum(&:concurrency)
            sizes.each do |name, (size, bound)|
              info.dig("capsules", name)&.store("concurrency", size)
              info["labels"] << "#{name}: #{size} threads (#{bound})" if bound
            end
            Sidekiq.dump_json(info)
          end
        end

        module Config
          def total_concurrency = Sizing.current&.sizes&.sum { |_name, (size, _bound)| size } || super
        end

        # The connection_pool gem's, such as Sidekiq's own for Redis. A caller that names a timeout keeps it.
        module Pool
          ruby2_keywords def checkout(*options)
            pools = Sizing.current&.pools if options.all? { _1 == {} }
            pools ? pools.checkout(self, ::ConnectionPool::TimeoutError) { super } : super
          end
        end

        module DatabasePool
          def checkout(*timeout)
            pools = Sizing.current&.pools if timeout.empty?
            pools ? pools.checkout(self, ActiveRecord::ConnectionTimeoutError) { super } : super
          end
        end
      end
    end
  end
end
