# frozen_string_literal: true

require_relative "core/part"
require_relative "core/server_part"
require_relative "progress"

module Sidekiq
  module Oxide
    # `current_job.progress`. A call only keeps its two numbers. Once a second, the worker writes those of all its jobs
    # with one command.
    module ProgressReports
      class << self
        def server_part(server) = Writer.new(server)

        def note(execution, done, total)
          unless number?(done) && (total.nil? || number?(total))
            raise ArgumentError, "progress takes one or two numbers from 0 on, not #{[done, total].inspect[0, 100]}"
          end

          execution&.attach(Report)&.latest = [done, total]
          nil
        end

        # Of the job in this field of the owner's working set.
        def read(owner, field)
          all = Sidekiq.redis { _1.call("GET", key(owner)) }
          JSON.parse(all || "{}")[field[/\d+/]]&.then { Progress.new(*_1) }
        end

        def key(owner) = "#{Native::Keys::PROGRESS_PREFIX}#{owner}"

        private

        def number?(value) = value.is_a?(Numeric) && value.real? && value.finite? && value >= 0
      end

      # One attempt's.
      class Report < Core::Part
        attr_writer :latest

        def initialize(execution)
          super
          execution.server.part(Writer).add(execution.token, self) if execution.own_fetch?
        end

        def numbers = @latest&.map { _1.nil? || _1.is_a?(Integer) ? _1 : _1.to_f }

        def ended? = !@execution.outcome.nil?

        def on_settle(_outcome) = @execution.remark(progress: numbers)
      end

      class Writer < Core::ServerPart
        # It outlasts a job that keeps the GVL for a while, and goes by itself after a crash.
        LIFE = 300

        def initialize(server)
          super
          @reports = {}
          @lock = Mutex.new
          @has_key = false
        end

        def add(token, report) = @lock.synchronize { running[token] = report }

        def watch
          all = @lock.synchronize { running.transform_values(&:numbers).compact }
          write(all) if (all.any? || @has_key) && !@server.worker.cut_off?
        end

        def stop = (write({}) if @has_key && !@server.worker.cut_off?)

        private

        def running = @reports.delete_if { |_, report| report.ended? }

        def write(all)
          key = ProgressReports.key(@server.identity)
          @server.config.redis { all.any? ? _1.call("SET", key, JSON.generate(all), "EX", LIFE) : _1.call("DEL", key) }
          @has_key = all.any?
        rescue *REDIS_ERRORS
          # The next second brings another try, and an outage is reported elsewhere.
          nil
        end
      end
    end
    private_constant :ProgressReports
  end
end
