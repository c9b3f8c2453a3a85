# frozen_string_literal: true

require "digest"

require_relative "../limits"

module Sidekiq
  module Oxide
    module Finding
      # A key of a limit or a fair share. A wait list's name has its jobs' keys, and the history their digests. Any
      # other job has none yet, so its class's key blocks are run.
      class Key
        IN_LIST = %r{\A[^|]+|\|[^/|]+/\d+/\K[^|]+}

        def initialize(key)
          salts = [nil, Limits::SecretKeys.salt_for({ "encrypt" => true }, Limits::SecretKeys::FAIR)].uniq
          @texts = salts.map { Limits::KeyText.of(key, _1) }
          @finders = {}
        end

        # As `src/features/history/record.rs` writes them.
        def digests = @digests ||= @texts.map { Digest::SHA1.hexdigest(_1)[0, 12] }

        def in_list?(list) = !list.nil? && list.scan(IN_LIST).intersect?(@texts)

        def in_record?(job) = Array(job["oxide_keys"]).intersect?(digests)

        # Nil if this process cannot tell, as it lacks the class or a block raises.
        def list_for(job)
          finder = @finders.fetch(name = Core::Payload.class_name(job)) { @finders[name] = finder_for(name) } or return
          job = job.merge("args" => Encryption.decrypted_args(job))
          finder.wait_list_through(finder.entries, job, borrowed: true).sub(" ~", "")
        rescue StandardError
          nil
        end

        private

        def finder_for(name)
          job_class = Core::JobOptions.class_named(name)
          rules = Limits::Rules.of(job_class)
          Limits::KeyFinder.new(job_class, rules, Limits::TestKeys.workers_chain) if rules.keyed?
        end
      end
    end
  end
end
