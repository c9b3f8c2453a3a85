# frozen_string_literal: true

require "sidekiq/scheduled"

require_relative "../plugins"

module Sidekiq
  module Oxide
    module Core
      # Takes Sidekiq's single slots for fetch and scheduling, unless something else wants them.
      class Takeover
        # Sidekiq's `scheduled_enq`. The core moves the jobs; the stock poller stays, to prune dead processes.
        class IdleEnq < Scheduled::Enq
          # A plugin that has wrapped this class in its own owns the slot.
          def enqueue_jobs(*) = (super unless Instance.current.server&.moves_due_jobs?)
        end

        def initialize(config)
          @config = config
        end

        # Early, so that whatever takes a slot later keeps it.
        def claim
          @config[:fetch_class] = Fetch if [nil, BasicFetch].include?(@config[:fetch_class])
          @config[:scheduled_enq] = IdleEnq if [nil, Scheduled::Enq].include?(@config[:scheduled_enq])
          Plugins.install_at_startup
        end

        # The fetchers that are ours, now that every plugin has had its turn.
        def own_fetchers
          patch = foreign_patch(BasicFetch, %i[retrieve_work queues_cmd]) if @config[:fetch_class] == Fetch
          @config[:fetch_class] = BasicFetch if patch
          ours, others = @config.capsules.values.map { |capsule| fetcher_of(capsule) }.partition { _1.is_a?(Fetch) }
          if others.any?
            Report.warn("#{patch || name_of(others.first)} owns the fetch slot and keeps it. Crash recovery, batched " \
                        "fetch, pausing, limits, fair shares and rerun: false are off for its jobs; middleware and " \
                        "telemetry still work")
          end
          Plugins.install(@config, own_fetch: ours.any?)
          ours
        end

        # Whether due jobs are ours to move. Called before Sidekiq builds its poller.
        def keep_scheduler?
          patch = foreign_patch(Scheduled::Enq, %i[enqueue_jobs]) if @config[:scheduled_enq] == IdleEnq
          @config[:scheduled_enq] = Scheduled::Enq if patch
          return true if @config[:scheduled_enq] == IdleEnq

          Report.warn("#{patch || @config[:scheduled_enq] || Scheduled::Enq} owns the scheduled_enq slot and " \
                      "keeps it. The atomic, on-time scheduler of sidekiq-oxide and its heartbeat are off")
          false
        end

        private

        # A plugin can also hook in by changing Sidekiq's own class, which ours would silently bypass.
        def foreign_patch(stock, names)
          patch = Compat.patches(stock, *names).find { |method| !Plugins::Throttling.covers?(method.owner) }
          patch && "#{patch.owner} (#{patch.source_location&.first})"
        end

        # A fetcher that was built early may not be of the class that has the slot now.
        def fetcher_of(capsule)
          early = capsule.instance_variable_get(:@fetcher)
          stale = [Fetch, BasicFetch].include?(early.class) && early.class != @config[:fetch_class]
          capsule.instance_variable_set(:@fetcher, nil) if stale
          capsule.fetcher
        end

        def name_of(fetcher) = fetcher.is_a?(Module) ? fetcher.to_s : fetcher.class.to_s
      end
    end
  end
end
