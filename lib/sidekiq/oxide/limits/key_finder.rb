# frozen_string_literal: true

require_relative "key_scope"

module Sidekiq
  module Oxide
    module Limits
      # Names the wait lists of one class's jobs, and knows which middleware its key blocks need for that.
      #
      # An app's own middleware may restore a tenant, or may write an audit record, which must not happen twice. So it
      # runs for a key only once a Probe has seen it change one.
      class KeyFinder
        MOST_PROBED_CONTEXTS = 100
        # An ordered job's key is trusted without a probe once this many contexts have shown nothing.
        CONTEXTS_FOR_TRUST = 3
        # The most that jobs wait for the class's first probe, which may show that they hold the wrong slots.
        FIRST_PROBE_WAIT = 3

        attr_reader :rules, :entries

        def initialize(job_class, rules, chain)
          @job_class = job_class
          @rules = rules
          @entries = @known = chain.select { KeyScope.known?(_1) }
          @probed = Set.new
          @has_unknown = chain.any? { _1.klass != Core::ServerMiddleware && unknown?(_1) }
        end

        # A subclass without rules of its own has its parent's, also once it has been reloaded.
        def serves?(job_class, its_rules) = job_class.equal?(@job_class) && its_rules.equal?(rules)

        def restores_context?(job) = rules.keyed? && (learned? || !JobContext.new(job).empty?)

        def runs?(entry) = @entries.any? { _1.klass == entry.klass }

        def unknown?(entry) = !runs?(entry) && !Core::ServerMiddleware::SIDEKIQS_OWN.include?(entry.klass.name)

        def learned? = !@entries.equal?(@known)

        # Whether an ordered job has a context that the app's own middleware may yet turn out to restore. It would
        # lose its order in the line of a wrong key, so it joins none before its probe.
        def doubts?(job)
          return false unless @has_unknown && rules.ordered&.key && !learned? && @probed.size < CONTEXTS_FOR_TRUST

          context = JobContext.new(job)
          KeyScope.unknown_fields?(job, context) && !@probed.include?(context.fields.hash)
        end

        # Runs the app's key blocks, which may raise. A job's hash is disposable if `perform` will not get it.
        def wait_list(job, disposable: false)
          check_witness if @witness
          wait_list_through(@entries, job, disposable:)
        end

        # The same, more cheaply, for a disposable job for which `restores_context?` is false.
        def wait_list_without_context(job)
          return rules.only_list unless rules.keyed?
          return wait_list(job, disposable: true) if @job_class.respond_to?(:sidekiq_around_key)

          Encryption.sealing(job) { rules.wait_list(job, disposable: true) }
        end

        def wait_list_through(entries, job, disposable: false, live: false, borrowed: false)
          return rules.only_list unless rules.keyed?

          Encryption.sealing(job) do
            KeyScope.new(@job_class, job, entries, live:, borrowed:).call { rules.wait_list(job, disposable:) }
          end
        end

        # As a process would name it that has learned nothing. Nil if a key block raises.
        def blind_wait_list(job, entries = @known)
          wait_list_through(entries, job)
        rescue StandardError
          nil
        end

        # A context such as the default tenant's shows nothing, so each is probed once. The caller must `end_probe`.
        def begin_probe?(job)
          sleep 0.005 while @first_probe_ends && Core::Clock.monotonic < @first_probe_ends
          @first_probe_ends ||= Core::Clock.monotonic + FIRST_PROBE_WAIT
          @probed.size < MOST_PROBED_CONTEXTS && !@probed.include?(JobContext.new(job).fields.hash)
        end

        # Without a job, the probe was not made after all.
        def end_probe(job = nil)
          @probed << JobContext.new(job).fields.hash if job && @probed.size < MOST_PROBED_CONTEXTS
          @first_probe_ends = 0
        end

        # With these entries of the chain, the job has this list.
        def learn(chain, found, job, list)
          @witness = [@entries, job, list]
          needed = [*@entries, *found].map(&:klass)
          @entries = chain.select { |entry| needed.include?(entry.klass) }
        end

        # For a job that starts with this list.
        def warn_of_makeshift_key(job, list)
          if KeyText.lacks_record?(list)
            Core::Report.warn("a key of a #{@job_class} is a GlobalID, because its record was not found and the key " \
                              "block cannot do without")
          elsif !@warned_of_nil && job["wrapped"] && rules.lacks_key?(list) && JobContext.new(job).extends_active_job?
            @warned_of_nil = true
            Core::Report.warn("a key of a #{@job_class} is nil. If an around_perform sets its tenant, the key block " \
                              "cannot see that: set it in the class's sidekiq_around_key too")
          end
        end

        private

        # A key also changes if its record is committed during the probe. It then has the new value without the
        # middleware too, which shows only outside that job's own context.
        def check_witness
          earlier_entries, job, list = @witness || return
          if Place.same?(blind_wait_list(job, earlier_entries), list)
            @entries = earlier_entries
            @probed.clear
          end
          @witness = nil
        end
      end
    end
  end
end
