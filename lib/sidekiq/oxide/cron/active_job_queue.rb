# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Cron
      # The queue of an entry for an Active Job, which the entry and the app may each give a prefix.
      #
      # sidekiq-cron combines the two prefixes otherwise. Workers already serve the queues named here, so these stay,
      # and boot names both.
      class ActiveJobQueue
        def initialize(options)
          @queue, @prefix, @delimiter = options.values_at("queue", "queue_name_prefix", "queue_name_delimiter")
        end

        def by_name = prefixed(@queue)

        # The entry's prefix takes the place of the app's.
        def for_job(job)
          return prefixed(@queue || job.queue_name) if @prefix

          @queue ? job.class.queue_name_from_part(@queue) : job.queue_name
        end

        # What `for_job` gives on a worker that has registered this prefix and delimiter for the class.
        def for_registered(prefix, delimiter) = @prefix ? by_name : [prefix, @queue].compact.join(delimiter)

        # It ignores the entry's prefix, and gives the app's even to a class's own queue, which has it already.
        def sidekiq_cron_for_job(job) = job.class.queue_name_from_part(@queue || job.queue_name)

        def sidekiq_cron_by_name
          app = ::ActiveJob::Base if defined?(::ActiveJob::Base)
          prefix = first_present(@prefix, app&.queue_name_prefix)
          [prefix, @queue].compact.join(first_present(@delimiter, app&.queue_name_delimiter, "_"))
        end

        private

        def prefixed(queue) = [first_present(@prefix), queue].compact.join(@delimiter || "_")

        def first_present(*texts) = texts.map(&:to_s).find { |text| !text.empty? }
      end
    end
  end
end
