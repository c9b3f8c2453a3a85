# frozen_string_literal: true

module Sidekiq
  module Oxide
    # Buries the jobs that Sidekiq's retry code never sees.
    class DeadSet
      # What says nothing about the job, so that writing it later may work.
      REDIS_ERRORS = [RedisClient::Error, ConnectionPool::TimeoutError].freeze
      PREVIEW_BYTES = 200
      REASON_BYTES = 600

      def initialize(config, worker)
        @config = config
        @worker = worker
      end

      def bury_pill(payload, queue, strikes)
        job = parse(payload)
        error = raised(PoisonPill.new("#{name(job)} was interrupted by the death of its process #{strikes} times"))
        kept = job&.fetch("dead", nil) != false
        record = job && { "queue" => queue, **job, **failure(error) }
        record = envelope(payload, queue, job, error) unless record && serializable?(record)
        at = kept ? write(record) : Time.now.to_f
        run_death_handlers(job ? job.merge(failure(error)) : record, error)
        pill = { kind: "pill", at:, class: text(record["wrapped"] || record["class"]), jid: text(record["jid"]), kept: }
        @worker.record_pill(JSON.generate(pill))
      end

      def bury_bad_payload(payload, queue, reason)
        job = parse(payload)
        error = raised(BadPayload.new("#{name(job)} is in the dead set, because #{text(reason, REASON_BYTES)}"))
        record = envelope(payload, queue, job, error)
        write(record)
        run_death_handlers(job ? job.merge(failure(error)) : record, error)
      end

      private

      def parse(payload)
        Sidekiq.load_json(payload).then { |job| job if job.is_a?(Hash) }
      rescue StandardError
        nil
      end

      def serializable?(record)
        record["class"].is_a?(String) && record["args"].is_a?(Array) && Sidekiq.dump_json(record)
      rescue JSON::JSONError, EncodingError
        false
      end

      def name(job) = job ? "#{text(job["wrapped"] || job["class"])} job #{text(job["jid"])}" : "A payload"

      def text(value, bytes = PREVIEW_BYTES)
        value.to_s.byteslice(0, bytes).force_encoding("UTF-8").scrub.gsub(/[[:cntrl:]]/, " ")
      end

      def raised(error) = error.tap { error.set_backtrace(caller) }

      def failure(error)
        { "error_class" => error.class.name, "error_message" => error.message,
          "failed_at" => Compat.stamp(Time.now.to_f), "retry_count" => 0 }
      end

      def envelope(payload, queue, job, error)
        jid = job&.fetch("jid", nil)
        jid = SecureRandom.hex(12) unless jid.is_a?(String) && jid.b.match?(/\A[\w-]{1,64}\z/)
        { "class" => RawPayload.name, "args" => [[payload].pack("m0"), queue, text(payload)], "queue" => queue,
          "jid" => jid, "retry" => 0, "created_at" => Compat.stamp(Time.now.to_f), **failure(error) }
      end

      # Returns the entry's score.
      def write(record)
        now = Time.now.to_f
        entry = Sidekiq.dump_json(record)
        @config.redis do |redis|
          redis.multi do |transaction|
            transaction.zadd("dead", now, entry)
            transaction.zremrangebyscore("dead", "-inf", now - @config[:dead_timeout_in_seconds])
            transaction.zremrangebyrank("dead", 0, -@config[:dead_max_jobs])
          end
        end
        now
      end

      def run_death_handlers(job, error)
        Tracking.finish(job, false)
        @config.death_handlers.each do |handler|
          handler.call(job, error)
        rescue StandardError => e
          @config.handle_exception(e, { context: "Error calling death handler", job: })
        end
        Report.error(error, job:)
      end
    end
    private_constant :DeadSet
  end
end
