# frozen_string_literal: true

require_relative "../replicas"

module Sidekiq
  module Oxide
    module ReliablePush
      # This process's unsent jobs for one Redis. It has no native side, and so no thread, until it is opened.
      class Buffer
        # Seconds that a push waits for the last kept jobs, so that it can go to Redis itself.
        CATCH_UP_WAIT = 0.1

        # The subfolder's name, and its path if jobs are kept on disk.
        attr_reader :name, :folder
        attr_reader :destination

        def initialize(destination, parent_folder, name)
          @destination = destination
          @name = name || (parent_folder && name_in(parent_folder)) || destination.name
          @folder = File.join(parent_folder, @name) if parent_folder
          @logged = []
        end

        def open(shared)
          @native ||= shared.open(@destination.address, @destination.settings.dump, @folder, Replicas::Group.wanted)
          self
        end

        def open? = !@native.nil?

        def takes_pushes? = @native&.takes_pushes? && !catches_up?

        def keep(writes) = Core::Offload.call { @native.keep(writes) }

        def await_sent(mark, timeout) = @native.await_sent(mark, timeout)

        def suspend = @native.suspend

        def resume = @native.resume

        def refusal = @native.refusal

        # The crate cannot ask a callable password again, or reread a certificate.
        def renew_login = @native.update(@destination.settings.dump)

        # Takes later settings for the same Redis.
        def follow(destination)
          return unless @destination.provisional? && destination.named?(@name)

          @destination = destination
          renew_login if open?
        end

        # At exit.
        def log_unsent
          jobs = @native.unsent - @logged
          @logged += jobs
          return if jobs.empty?
          if @folder
            return Core::Report.warn("#{jobs.size} unsent jobs stay in #{@folder}, for another process to send")
          end

          jobs.each { Sidekiq.logger.error("sidekiq-oxide: #{_1} is lost: #{@destination.address} never confirmed it") }
        end

        private

        def catches_up? = @native.nearly_sent? && Core::Offload.call { await_sent(nil, CATCH_UP_WAIT) }

        def name_in(folder) = Dir.glob("*@*", base: folder).find { |name| @destination.named?(name) }
      end
    end
  end
end
