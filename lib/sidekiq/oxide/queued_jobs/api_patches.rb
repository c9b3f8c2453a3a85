# frozen_string_literal: true

require "sidekiq/api"
require "sidekiq/paginator"

require_relative "../core/patches/beneath"

module Sidekiq
  module Oxide
    class QueuedJobs
      # Sidekiq's API, and so its pages and most scalers, read `queue:<name>`. These add the jobs that are set aside.
      # Each asks Sidekiq first, and keeps that answer for a queue that has none. They lie beneath other patches,
      # since apps' tests stub these methods with RSpec's `any_instance`, which refuses a prepended one.
      module ApiPatches
        class << self
          def install
            patches = { Sidekiq::Queue => Queue, Sidekiq::Queue.singleton_class => QueueClass,
                        Sidekiq::Stats => Stats, Sidekiq::Paginator => Paginator }
            patches.each { |owner, patch| Core::Patches::Beneath.apply(owner, patch) }
          end

          def jobs_of(name) = (QueuedJobs.of(name) if Core::Setup.active?)

          def all = Core::Setup.active? ? QueuedJobs.all : []

          def latency(name, of_list) = [of_list, *jobs_of(name)&.set_aside_latency].max

          # A job that a crash gives back to its wait list does not bring its queue back into Sidekiq's set of queues.
          def sizes(listed)
            all.to_h { [_1.name, _1.size] }.select { |name, size| size.positive? || listed.include?(name) }
          end
        end

        module QueueClass
          def all
            queues = super
            names = queues.map(&:name)
            unlisted = ApiPatches.all.select { |jobs| !names.include?(jobs.name) && jobs.size.positive? }
            unlisted.empty? ? queues : (queues + unlisted.map { Sidekiq::Queue.new(_1.name) }).sort_by(&:name)
          end
        end

        module Queue
          # Jobs move while they are counted, so the queue's own list is counted again with the others.
          def size = super.then { |listed| ApiPatches.jobs_of(name)&.size || listed }

          def latency = ApiPatches.latency(name, super)

          # Sidekiq's own finds its place in the list by `size`, so it serves only while that is the list's.
          def each
            walk = Walk.new
            jobs = ApiPatches.jobs_of(name)
            kinds = jobs ? KINDS : SET_ASIDE
            super { |record| yield record.tap { walk.remember(record.value) } } unless jobs
            (jobs || ApiPatches.jobs_of(name))&.each(kinds, walk) do |payload, list|
              yield Sidekiq::JobRecord.new(payload, name).tap { _1.instance_variable_set(:@oxide_list, list) }
            end
            nil
          end
        end

        module Stats
          def queues
            listed = super
            sizes = ApiPatches.sizes(listed)
            sizes.empty? ? listed : listed.merge(sizes).sort_by { |_, size| -size }.to_h
          end

          def fetch_stats_fast!
            super.tap { _1[:default_queue_latency] = ApiPatches.latency("default", _1[:default_queue_latency]) }
          end

          def fetch_stats_slow! = super.tap { _1[:enqueued] = queues.values.sum if ApiPatches.all.any? }

          if Sidekiq::Stats.method_defined?(:queue_summaries)
            def queue_summaries
              listed = super.to_h { [_1.name, _1] }
              ours = ApiPatches.sizes(listed).to_h do |name, size|
                queue = Sidekiq::Queue.new(name)
                [name, Sidekiq::Stats::QueueSummary.new(name:, size:, latency: queue.latency, paused: queue.paused?)]
              end
              ours.empty? ? listed.values : listed.merge(ours).values.sort_by { -_1.size }
            end
          end
        end

        module Paginator
          def page(key, number = 1, count = 25, options = nil)
            listed = super
            jobs = ApiPatches.jobs_of(key.delete_prefix("queue:")) if key.start_with?("queue:")
            return listed unless jobs

            current = listed.first
            [current, jobs.size, jobs.page((current - 1) * count, count, oldest_first: options&.[](:reverse))]
          end
        end
      end
    end
  end
end
