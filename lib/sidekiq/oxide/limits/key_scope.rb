# frozen_string_literal: true

require_relative "../job_context"
require_relative "rehearsal"

module Sidekiq
  module Oxide
    module Limits
      # Puts a job's context in place for its key blocks, which run before its middleware, and takes it away again.
      class KeyScope
        # Middleware that only restores a context, with the fields that it reads.
        KNOWN = { "Sidekiq::CurrentAttributes::Load" => JobContext::CURRENT_ATTRIBUTES,
                  "Sidekiq::Middleware::I18n::Server" => /\Alocale\z/,
                  "ActsAsTenant::Sidekiq::Server" => /\Aacts_as_tenant\z/,
                  "Apartment::Sidekiq::Middleware::Server" => /\Aapartment\z/ }.freeze

        def self.known?(entry) = KNOWN.key?(entry.klass.name)

        # Whether the job's payload has context that none of those restores.
        def self.unknown_fields?(job, context = JobContext.new(job))
          (context.fields.keys.map { _1[/[^.]*/] } & job.keys).any? { |field| KNOWN.values.none? { _1.match?(field) } }
        end

        # `entries` are the middleware to run. A `live` scope adds to the thread's own context, and any other hides it.
        # On a `borrowed` thread, as a test's is, a hidden context is still in use.
        def initialize(job_class, job, entries, live:, borrowed: false)
          @job_class = job_class
          @job = job
          @entries = entries.select { |entry| !KeyScope.known?(entry) || job.keys.any?(KNOWN[entry.klass.name]) }
          @context = JobContext.new(job)
          @live = live
          @borrowed = borrowed
        end

        def call(&block)
          return around_key(&block) if @entries.empty? && @context.empty? && !@borrowed

          # Middleware and `deserialize` may take their fields out.
          @job = Marshal.load(Marshal.dump(@job))
          locals = fiber_locals
          in_region(*(regional_now if @live)) { with_own_current { through(@entries) { restored(locals, &block) } } }
        ensure
          (@set_locals || changed_since(locals)).each { |name| Thread.current[name] = locals[name] } if locals
        end

        private

        def restored(locals_before, &block)
          data = Core::ActiveJobSupport.data(@job)
          begin
            ::ActiveJob::Base.deserialize(data.dup) if @context.extends_active_job?
          ensure
            # Not all code takes its tenant away again. What a key block itself keeps, such as a client, may stay.
            @set_locals = changed_since(locals_before)
          end
          data ? in_region(data["locale"], data["timezone"]) { around_key(&block) } : around_key(&block)
        end

        def around_key(&)
          return yield unless @job_class.respond_to?(:sidekiq_around_key)

          result_of("sidekiq_around_key of #{@job_class}", ->(inner) { @job_class.sidekiq_around_key(@job, &inner) }, &)
        end

        def through(entries, &block)
          entry, *rest = entries
          return yield unless entry

          result_of(entry.klass, ->(inner) { run(entry, &inner) }) { through(rest, &block) }
        end

        def run(entry, &)
          return entry.make_new.call(nil, @job, @job["queue"], &) if KeyScope.known?(entry)

          Rehearsal.new.call(entry.make_new, instance, @job, @job["queue"], &)
        end

        # The app's code may return anything. It must not see the block's error, which it would take for the job's.
        def result_of(name, wrapper)
          result = error = nil
          wrapper.call(proc do
            result = yield
          rescue StandardError => e
            error = e
          end)
          error ? raise(error) : result || raise(Error, "#{name} did not yield, so the job has no key")
        end

        def instance = @instance ||= Object.const_get(@job["class"]).new.tap { _1.jid = @job["jid"] }

        def fiber_locals = Thread.current.keys.to_h { |name| [name, Thread.current[name]] }

        def changed_since(locals) = fiber_locals.reject { |name, value| value.equal?(locals[name]) }.keys

        def regional_now = [(::I18n.locale if defined?(::I18n)), (Time.zone if Time.respond_to?(:use_zone))]

        # Nil is the app's default.
        def in_region(locale = nil, zone = nil, &block)
          zoned = Time.respond_to?(:use_zone) ? proc { Time.use_zone(zone, &block) } : block
          defined?(::I18n) ? ::I18n.with_locale(locale || ::I18n.default_locale, &zoned) : zoned.call
        end

        # Rails can reset every CurrentAttributes class, but has no public way to set them aside and put them back.
        def with_own_current
          return yield unless defined?(::ActiveSupport::CurrentAttributes)

          instances = ::ActiveSupport::CurrentAttributes.send(:current_instances)
          outer = instances.dup
          instances.clear
          outer.each_value { |current| current.class.instance.attributes = current.attributes.dup } if @live
          yield
        ensure
          # An app's `resets` undo what its setters did, as to a connection. That must not reach a context still in use.
          instances.dup&.each_value(&:reset) unless @live || @borrowed
          instances&.replace(outer)
        end
      end
    end
  end
end
