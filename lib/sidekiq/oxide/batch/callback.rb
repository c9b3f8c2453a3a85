# frozen_string_literal: true

require_relative "../plugins/sidekiq_batch"
require_relative "../plugins/tenant_of_callback"

module Sidekiq
  module Oxide
    class Batch
      # The job that calls a batch's callback.
      class Callback
        include Sidekiq::Job

        EVENTS = %w[complete success death finish].freeze
        TARGET = /\A(::)?\p{Upper}[[:word:]:]*(#[[:word:]]+[!?]?)?\z/
        # An app's defaults for all its jobs must not drop this one.
        UNWANTED_OPTIONS = %w[unique_for unique_until expires_in debounce debounce_max].freeze

        # A callback whose queue may not be known yet. One that starts a Step has the names of the `later_steps`.
        Description = Data.define(:event, :target, :options, :secret, :later_steps) do
          # As `add_callback` in `src/features/batch/lua/events.lua` takes it. Nil if client middleware drops the job.
          def entry(bid, queue)
            client = Sidekiq::Client.new
            job = client.normalize_item(item(bid, queue)).except(*UNWANTED_OPTIONS)
            job = Plugins::SidekiqBatch.outside do
              client.middleware.invoke(Callback, job, queue, client.redis_pool) { job }
            end
            return unless job

            Plugins::TenantOfCallback.store(job)
            job[Membership::KEY] = "#{bid}:#{job["jid"]}"
            job = Encryption.stored(job)
            [event, [job["jid"], job["queue"], Sidekiq.dump_json(job), Core::Compat.milliseconds?]]
          end

          private

          def item(bid, queue)
            { "class" => Callback, "args" => [bid, event, target, later_steps, options].compact, "queue" => queue,
              "display_class" => target, Membership::CALLBACK => true, **trace_headers,
              **(secret ? { "encrypt" => true } : {}) }
          end

          # These make the callback's span link to the one that is open here.
          def trace_headers
            return {} unless Core::Backend.process&.tracing?

            Tracing.ambient(Core::Execution.current).to_h.slice("traceparent", "tracestate")
          end
        end
        private_constant :EVENTS, :TARGET, :UNWANTED_OPTIONS, :Description

        class << self
          # @api private
          def describe(event, target, options)
            refuse "event", event, ":complete, :success, :death or :finish" unless EVENTS.include?(event.to_s)
            refuse "options", options.class, "a Hash" unless options.is_a?(Hash)
            name = target_name(target, "on_#{event}")
            Description.new(event.to_s, name, JSON.parse(JSON.generate(options)), secret?(name, options), nil)
          end

          private

          # An encrypted job may well pass its secret on in the options.
          def secret?(name, options)
            Encryption.wanted_by_name?(name[/[^#]+/]) || (options.any? && Encryption.active? && Encryption.inside_job?)
          end

          def target_name(target, method)
            name = target.is_a?(Class) ? target.name : target
            refuse "target", target, 'a named class, or "Class#method"' unless name.is_a?(String) && name.match?(TARGET)
            name = "#{name}##{method}" unless name.include?("#")
            class_name, method = name.split("#")
            refuse "target", target, "a class with ##{method}" if lacks?(class_name, method)
            name
          end

          # A class that this process cannot load is the worker's concern.
          def lacks?(class_name, method)
            found = Core::JobOptions.class_named(class_name) or return false
            return true unless found.is_a?(Class)

            !found.public_method_defined?(method) && found.instance_method(:method_missing).owner == BasicObject
          rescue StandardError, ScriptError
            false
          end

          def refuse(part, value, accepted)
            raise ArgumentError, "the #{part} of a batch's callback is #{value.inspect}; it must be #{accepted}"
          end
        end

        # @api private
        def perform(bid, _event, target, later_steps = nil, options) # rubocop:disable Style/OptionalArguments -- The last is the one that is encrypted.
          status = status_unless_deleted(bid)
          return Core::Report.info("#{target} is not called, because batch #{bid} was deleted") unless status

          Plugins::TenantOfCallback.restore(Core::Execution.current&.job_hash) do
            next Step.new(target, later_steps, options).follow(status) if later_steps

            class_name, method = target.split("#")
            Object.const_get(class_name).new.public_send(method, status, options)
          end
        end

        private

        # A batch that is missing for any other reason fails the job, so that the callback is not lost unseen.
        def status_unless_deleted(bid)
          Status.new(bid)
        rescue NoSuchBatch
          raise unless Store.current.deleted?(bid)
        end
      end
    end
  end
end
