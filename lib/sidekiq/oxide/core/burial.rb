# frozen_string_literal: true

require "securerandom"

require_relative "death_handlers"
require_relative "payload_ends"

module Sidekiq
  module Oxide
    module Core
      # Prepares the dead entry of a job that Sidekiq's retry code never sees, and later calls the app's handlers for
      # it. It writes nothing itself. Each method that names a cause returns the burial.
      class Burial
        PREVIEW_BYTES = 200
        REASON_BYTES = 600

        # The job's hash, or nil for a payload that is not one.
        def self.parse(payload)
          Sidekiq.load_json(payload).then { |job| job if job.is_a?(Hash) }
        rescue StandardError
          nil
        end

        # The hash that the handlers get.
        attr_reader :job
        attr_reader :error, :effects

        def initialize(payload, queue)
          @payload = payload
          @queue = queue
          @at = Time.now.to_f
          @effects = []
        end

        def pill(strikes) = of_job(PoisonPill, "was interrupted by the death of its process #{strikes} times").as_pill

        def abandoned(strikes, failure)
          cause = " (#{failure.class})" if failure
          of_job(PoisonPill, "was interrupted #{strikes} times, and last ended without an outcome#{cause}").as_pill
        end

        def thread_killed = of_job(ThreadKilled, "was running on a thread that was killed or that exited")

        # The reason goes on from the job's name. A job with `dead: false` gets no entry.
        def of_job(error_class, reason)
          describe(Burial.parse(@payload), error_class, reason)
          return self if @parsed&.fetch("dead", nil) == false

          keep(retryable_entry || encoded_envelope)
        end

        # For a job that is kept whatever its options say, with the error that it failed with.
        def failed_with(error)
          @error = error
          @job = Burial.parse(@payload).merge(failure_fields)
          @jid = job["jid"]
          keep(retryable_entry || encoded_envelope)
        end

        def bad_payload(reason)
          describe(Burial.parse(@payload), BadPayload, "is in the dead set, because #{text(reason, REASON_BYTES)}")
          keep(encoded_envelope)
        end

        # The payload given here is only the two ends of the real one, which Redis puts into the entry.
        def unreadable
          describe(PayloadEnds.fields(@payload), PoisonPill, "kills each process that reads it, and is buried unread")
          placeholder = SecureRandom.hex(16)
          entry = Sidekiq.dump_json(envelope(placeholder, text(@payload), RawPayload::TEXT))
          @effects << [:dead_unread, @at, *entry.split(%("#{placeholder}"), 2)]
          as_pill
        end

        def kept? = @effects.any? { |kind, *| kind != :pill }

        def call_handlers(config)
          config.death_handlers.each { |handler| DeathHandlers.call(handler, job, error, config) }
          Report.error(error, job:)
        end

        protected

        def as_pill
          incident = { kind: "pill", at: @at, class: text(Payload.class_of(job)), jid: text(@jid),
                       kept: kept? }
          @effects << [:pill, JSON.generate(incident)]
          self
        end

        private

        def describe(parsed, error_class, reason)
          @parsed = parsed
          name = parsed ? "#{text(Payload.class_of(parsed))} job #{text(parsed["jid"])}" : "A payload"
          @error = error_class.new("#{name} #{reason}").tap { |error| error.set_backtrace(caller) }
          @job = parsed&.merge(failure_fields)
          @jid = parsed&.fetch("jid", nil)
        end

        def keep(entry)
          @effects << [:dead, @at, entry.is_a?(Hash) ? Sidekiq.dump_json(entry) : entry]
          self
        end

        # The job itself, if Sidekiq's Dead page could show and retry it.
        def retryable_entry
          return unless job && job["class"].is_a?(String) && job["args"].is_a?(Array)

          Sidekiq.dump_json({ "queue" => @queue, **job })
        rescue JSON::JSONError, EncodingError
          nil
        end

        def encoded_envelope = envelope([@payload].pack("m0"), text(@payload))

        def envelope(bytes, *details)
          @jid = SecureRandom.hex(12) unless @jid.is_a?(String) && @jid.b.match?(/\A[\w-]{1,64}\z/)
          entry = { "class" => RawPayload.name, "args" => [bytes, @queue, *details], "queue" => @queue, "jid" => @jid,
                    "retry" => 0, "created_at" => Compat.stamp(@at), **failure_fields }
          @job ||= entry
          entry
        end

        def failure_fields
          { "error_class" => error.class.name, "error_message" => error.message,
            "failed_at" => Compat.stamp(@at), "retry_count" => 0 }
        end

        def text(value, bytes = PREVIEW_BYTES)
          value.to_s.byteslice(0, bytes).force_encoding("UTF-8").scrub.gsub(/[[:cntrl:]]/, " ")
        end
      end
    end
  end
end
