# frozen_string_literal: true

require "sidekiq/api"

module Sidekiq
  module Oxide
    module Encryption
      # The changes to other code that keep a secret in. Each is made no sooner than it may be needed.
      module Hooks
        class << self
          # At `require`. These do nothing until they meet the option.
          def install
            Core::Patches.apply(Job::Options::ClassMethods, Options)
            Core::Patches.apply(Sidekiq::JobRecord, JobRecord)
            Core::Patches.apply(Sidekiq::SortedEntry, SortedEntry)
          end

          def install_in_client = Core::Patches.apply(Sidekiq::JobUtil, JobUtil)

          def install_in_gems
            Core::Patches.apply(Sidekiq::JobSet, JobSet)
            ActiveJobPatch.install
            Core::Patches.apply(ActiveSupport::ErrorReporter, ErrorReporter) if defined?(ActiveSupport::ErrorReporter)
            Core::Patches.apply(SidekiqUniqueJobs::LockArgs, LockArgs) if defined?(SidekiqUniqueJobs::LockArgs)
          end

          # At the first encrypted push or job, by when the app has loaded its other gems.
          def install_for_jobs
            return if @installed_for_jobs

            install_in_gems
            if Sidekiq.server?
              Core::Patches.apply(Thread, NewThread)
              Core::Patches.apply(Thread.singleton_class, StartedThread)
            end
            @installed_for_jobs = true
          end

          # A thread's body that reports its own sealed error, where Ruby would print the real one.
          def thread_body(body)
            return body unless body && Encryption.active? && Encryption.inside_job?

            proc do |*arguments|
              body.call(*arguments)
            rescue Exception => e # rubocop:disable Lint/RescueException -- It is raised on, for whoever joins the thread.
              if Thread.current.report_on_exception && !e.is_a?(SystemExit)
                Thread.current.report_on_exception = false
                Core::Report.warn("a thread that the job started has ended with #{SealedError.of(e).full_message}")
              end
              raise
            end.ruby2_keywords
          end
        end

        # Stands for an argument that is not JSON, in Sidekiq's complaint about it.
        class Unsafe
          attr_reader :class, :inspect

          def initialize(value)
            # Sidekiq judges a value by its class, and would pass a hash's key that is a number.
            @class = value.class.to_s
            @inspect = "#{Arguments::PLACEHOLDER} (#{SealedError.of(ArgumentError.new(value.inspect))})"
          end
        end

        module Options
          def sidekiq_options(*) = super.tap { Encryption.note_declaration if sidekiq_options_hash["encrypt"] }
        end

        # This may be the process's first push, and only JobUtil can tell that the job was stored.
        module SortedEntry
          def add_to_queue
            Hooks.install_in_client if item["encrypt"]
            super
          end
        end

        # This writes a job without Sidekiq's client.
        module JobSet
          def schedule(time, job)
            in_clear = Encryption.active? && job.is_a?(Hash) && job["args"].is_a?(Array) && PushStep.in_clear?(job)
            super(time, in_clear ? PushStep.stored({ "encrypt" => true }.merge(job)) : job)
          end
        end

        module JobUtil
          def normalize_item(item)
            job = super
          rescue ArgumentError
            # Sidekiq's complaints quote the whole item.
            raise unless PushStep.in_clear?(item)

            SealedError.sealing { raise }
          else
            job["encrypt"] = true if PushStep.wanted_by_name?(item)
            STEPS.current.prepare(job, item, self) if Encryption.wanted_by?(job) && is_a?(Sidekiq::Client)
            job
          end

          def verify_json(job)
            unsafe = json_unsafe?(job["args"]) if job["encrypt"] && Encryption.active? && !Encryption.displaced?
            unsafe ? super(job.merge("args" => [Unsafe.new(unsafe)])) : super
          end
        end

        # For a client's middleware chain. An entry in it could not be sure to be the outermost.
        module Chain
          def invoke(_job_class, job, *)
            job["encrypt"] && Encryption.active? ? PushStep.follow_secret(job) { super } : super
          end
        end

        module JobRecord
          # Sidekiq's own writes its placeholder into the job's arguments, and shows all those of an Active Job.
          def display_args
            return super unless item["encrypt"] && args.is_a?(Array) && !args.empty? && !Encryption.displaced?

            shown = item.except("encrypt").merge("args" => Arguments.shown(item))
            Sidekiq::JobRecord.new(shown).display_args
          end
        end

        # `Rails.error`, which `retry_on report: true` and the job's own code call with the real error.
        module ErrorReporter
          def report(error, **options)
            job = ActiveSupport::ExecutionContext.to_h[:job] if defined?(ActiveSupport::ExecutionContext)
            return super unless Encryption.active? && error.is_a?(Exception)
            return super unless [error, error.cause].any?(SealedError) || ActiveJobPatch.secret?(job.class)

            shown = job.is_a?(ActiveJobPatch::Events) ? { job: ActiveJobPatch.stand_in(job) } : {}
            sealed = SealedError.of(error)
            super(sealed, **options, context: shown.merge(options[:context].to_h))
            SealedError.copy_flags(sealed, error)
            nil
          end
        end

        # sidekiq-unique-jobs stores these with the job and its lock. A worker works them out again, and would get
        # another lock's name from the ciphertext.
        module LockArgs
          def lock_args
            return super unless Encryption.wanted_by?(item) && STEPS.current.seals?
            return item["lock_args"] if item["lock_args"] && Encryption.ciphertext(item)

            Encryption.keyed_digest(item, JSON.generate(super))&.then { [_1] } || super
          end
        end

        module NewThread
          def initialize(*, **, &body) = super(*, **, &Hooks.thread_body(body))
        end

        module StartedThread
          def start(*, **, &body) = super(*, **, &Hooks.thread_body(body))

          def fork(*, **, &body) = super(*, **, &Hooks.thread_body(body))
        end
      end
    end
  end
end
