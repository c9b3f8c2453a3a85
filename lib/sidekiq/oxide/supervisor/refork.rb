# frozen_string_literal: true

require_relative "connections"
require_relative "forked_worker"
require_relative "forking"
require_relative "retirement"
require_relative "sidekiq_state"
require_relative "template"

module Sidekiq
  module Oxide
    class Supervisor
      # `refork_after` in a worker, and in each that descends from it. It is made in the supervisor, before any fork.
      class Refork
        # By the constant that each defines.
        UNSAFE_GEMS = { "GRPC" => "grpc", "Vips" => "ruby-vips", "Rdkafka" => "rdkafka", "MiniRacer" => "mini_racer",
                        "Couchbase" => "couchbase", "Temporalio" => "temporalio", "Polars" => "polars-df" }.freeze

        def initialize(config, signals)
          @config = config
          @signals = signals
          @state = SidekiqState.new(config)
          @connections = Connections.new
          @named_gems = []
          name_unsafe_gems
        end

        # Around Sidekiq's `launch`, which lasts as long as the worker. A worker that a template has forked begins deep
        # inside that call, so it unwinds to the outermost one, and runs the command from its start.
        def launch(cli, signal_pipe, &)
          Retirement.new(cli) { leave_template(cli) }.watch(signal_pipe)
          return yield if @launched

          @launched = true
          index = catch(:forked, &)
          loop { index = catch(:forked) { boot_again(cli, index) } }
        end

        def note_boot = @state.note_boot

        private

        def boot_again(cli, index)
          @signals.hand_over(@config)
          ForkedWorker.prepare(index)
          cli.run(boot_app: false)
        end

        def leave_template(cli)
          native = Native::Template.claim or return
          name_unsafe_gems
          stop_worker(cli.launcher)
          index = Template.new(native, @signals).leave do
            cli.launcher = nil
            prepare_template(native.descriptor)
          end
          throw :forked, index if index

          native.close
          ReliablePush.buffers.resume
        end

        # Sidekiq's metrics are flushed at a beat, and each fork would flush what is left of them again.
        def stop_worker(launcher)
          launcher.fire_event(:beat, oneshot: false)
          launcher.stop_oxide_server
          Forking.stop_threads
        end

        def prepare_template(own_socket)
          @connections.sever(except: own_socket)
          @state.restore
          Core::Instance.current # The new one lets go of the worker's, which is then collected.
          Forking.warm_up_template
          Native::Trimmer.pack
        end

        def name_unsafe_gems
          loaded = UNSAFE_GEMS.select { |name, _| Object.const_defined?(name) && !Object.autoload?(name) }.values
          names = loaded - @named_gems
          @named_gems = loaded
          return if names.empty?

          Core::Report.warn("refork_after is on, but a process is not safe to fork once it has used " \
                            "#{names.join(" or ")}. If jobs do, turn it off")
        end
      end
    end
  end
end
