# frozen_string_literal: true

require_relative "../queued_jobs"

module Sidekiq
  module Oxide
    module Plugins
      # HireFire's macros read `queue:<name>` themselves, and not through Sidekiq's API, as Judoscale does.
      module HireFire
        class << self
          # Versions before 1.0 have other macros, which use Sidekiq's API.
          def install
            macros = ::HireFire::Macro::Sidekiq if defined?(::HireFire::Macro::Sidekiq)
            macros.singleton_class.prepend(self) if macros.respond_to?(:job_queue_size)
          end

          # No name means every queue.
          def jobs_of(queues)
            names = queues.flatten.map { _1.to_s.strip }
            QueuedJobs::ApiPatches.all.select { |jobs| names.empty? || names.include?(jobs.name) }
          end
        end

        def job_queue_size(*queues, **) = super + HireFire.jobs_of(queues).sum(&:set_aside_size)

        def job_queue_latency(*queues, **) = [super, *HireFire.jobs_of(queues).map(&:set_aside_latency)].max
      end
    end
  end
end
