# frozen_string_literal: true

require "io/wait"

module Sidekiq
  module Oxide
    module Telemetry
      # Extends the device of Sidekiq's own logger, so that a line reaches standard output without giving up the GVL.
      module LogDevice
        # Extends the logger, so that a line from WARN up is never left in a batch.
        module Urgency
          def add(severity, message = nil, progname = nil)
            super.tap { @logdev.flush_lines if severity.nil? || severity >= ::Logger::WARN }
          end
          alias log add
        end

        class << self
          def install(logger)
            device = logger.instance_variable_get(:@logdev)
            return unless logger.instance_of?(Sidekiq::Logger) && device.instance_of?(::Logger::LogDevice)
            return unless device.dev.instance_of?(IO) && device.dev.fileno == 1 && device.dev.sync

            device.extend(self).write_through(Native::LogWriter.new(Core::Instance.current.process))
            logger.extend(Urgency)
            at_exit { device.flush_lines }
          end
        end

        def write_through(writer)
          flush_lines
          @stdout = @dev
          @writer = writer
        end

        # In a forked child, after `reopen` and on an error, Ruby writes as it would have.
        def write(line)
          written = @writer.write(line) if @dev.equal?(@stdout) && line.is_a?(String)
          written = flush_lines if written == false
          written ? line.bytesize : super
        end

        # True once the lines are out, and nil if they cannot be written.
        def flush_lines
          @stdout.wait_writable while (flushed = @writer&.flush) == false
          flushed
        rescue IOError
          # Standard output was closed, and Ruby's own write says so.
        end
      end
    end
  end
end
