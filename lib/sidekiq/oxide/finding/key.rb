# frozen_string_literal: true

require "digest"

require_relative "../limits"
require_relative "argument"

module Sidekiq
  module Oxide
    module Finding
      # A key of a limit or a fair share. A wait list's name has its jobs' keys, and the history their digests. Any
      # other job has none yet, so its class's key blocks are run.
      class Key
        IN_LIST = %r{\A[^|]+|\|[^/|]+/\d+/\K[^|]+}
        # The names of thread locals that are Ruby's, Sidekiq's, its pools' or ours.
        PLUMBING = /\A(__|sidekiq|oxide|pool-)/

        def initialize(key)
          salts = [nil, Limits::SecretKeys.salt_for({ "encrypt" => true }, Limits::SecretKeys::FAIR)].uniq
          @texts = forms_of(key).product(salts).map { |form, salt| Limits::KeyText.of(form, salt) }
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
          without_callers_context { finder.wait_list_through(finder.entries, job, borrowed: true) }.sub(" ~", "")
        rescue StandardError
          nil
        end

        private

        # A person types a record as "Account/7".
        def forms_of(key)
          app = ::GlobalID.app if defined?(::GlobalID)
          app && key.is_a?(String) && key.b.match?(Argument::MODEL_AND_ID) ? [key, "gid://#{app}/#{key}"] : [key]
        end

        # The app's own middleware does not run here. A key block would then read the tenant of whoever searches, and
        # every tenant's jobs would have that one's key.
        def without_callers_context
          thread = Thread.current
          variables = thread.thread_variables.to_h { [_1, thread.thread_variable_get(_1)] }
          stores = { thread.method(:[]=) => thread.keys.to_h { [_1, thread[_1]] },
                     thread.method(:thread_variable_set) => variables,
                     Fiber.method(:[]=) => Fiber.current.storage.to_h }
          hidden = stores.flat_map { |writer, locals| locals.keys.grep_v(PLUMBING).map { [writer, _1, locals[_1]] } }
          hidden.each { |writer, name, _| writer.call(name, nil) }
          yield
        ensure
          hidden&.each { |writer, name, value| writer.call(name, value) }
        end

        def finder_for(name)
          job_class = Core::JobOptions.class_named(name)
          rules = Limits::Rules.of(job_class)
          Limits::KeyFinder.new(job_class, rules, Limits::TestKeys.workers_chain) if rules.keyed?
        end
      end
    end
  end
end
