# frozen_string_literal: true

require "sidekiq/scheduled"

require_relative "../core/fetch"

module Sidekiq
  module Oxide
    class Boot
      # Sidekiq has one setting for what fetches, and one for what moves due jobs. This takes each, unless something
      # else wants it.
      class Takeover
        # Sidekiq's `scheduled_enq`. The crate moves the jobs; the stock poller stays, to prune dead processes.
        class IdleEnq < Scheduled::Enq
          # A plugin that has wrapped this class in its own owns the setting.
          def enqueue_jobs(*) = (super unless Core::Instance.current.server&.moves_due_jobs?)
        end

        def initialize(config)
          @config = config
        end

        # Early, so that whatever takes a setting later keeps it.
        def claim
          @config[:fetch_class] = Core::Fetch if [nil, BasicFetch].include?(@config[:fetch_class])
          @config[:scheduled_enq] = IdleEnq if [nil, Scheduled::Enq].include?(@config[:scheduled_enq])
        end

        # The fetchers that are ours, now that every plugin has had its turn.
        def own_fetchers
          patch = foreign_patch(BasicFetch, %i[retrieve_work queues_cmd]) if @config[:fetch_class] == Core::Fetch
          @config[:fetch_class] = BasicFetch if patch
          ours, others = @config.capsules.values.map { fetcher_of(_1) }.partition { _1.is_a?(Core::Fetch) }
          if others.any?
            Core::Report.warn("#{patch || name_of(others.first)} owns the fetch_class setting and keeps it. " \
                              "Crash recovery, batched fetch, pausing, limits, fair shares and rerun: false are " \
                              "off for its jobs; " \
                              "middleware and telemetry still work")
          end
          Plugins.install(@config, own_fetch: ours.any?)
          ours
        end

        # Whether due jobs are ours to move. Called before Sidekiq builds its poller.
        def keep_scheduler?
          patch = foreign_patch(Scheduled::Enq, %i[enqueue_jobs]) if @config[:scheduled_enq] == IdleEnq
          @config[:scheduled_enq] = Scheduled::Enq if patch
          return true if @config[:scheduled_enq] == IdleEnq

          Core::Report.warn("#{patch || @config[:scheduled_enq] || Scheduled::Enq} owns the scheduled_enq setting " \
                            "and keeps it. The atomic, on-time scheduler of sidekiq-oxide and its heartbeat are off")
          false
        end

        private

        # A plugin can also hook in by changing Sidekiq's own class, which ours would silently bypass.
        def foreign_patch(stock, names)
          patch = Core::Compat.patches(stock, *names).find { |method| !Plugins::Throttling.covers?(method.owner) }
          patch && "#{patch.owner} (#{patch.source_location&.first})"
        end

        # A fetcher that was built early may not be of the class that is set now.
        def fetcher_of(capsule)
          early = capsule.instance_variable_get(:@fetcher)
          stale = [Core::Fetch, BasicFetch].include?(early.class) && early.class != @config[:fetch_class]
          capsule.instance_variable_set(:@fetcher, nil) if stale
          capsule.fetcher
        end

        def name_of(fetcher) = fetcher.is_a?(Module) ? fetcher.to_s : fetcher.class.to_s
      end
    end
  end
end
