# frozen_string_literal: true

require_relative "features/in_use"

module Sidekiq
  module Oxide
    module Core
      # How the core reaches the features, none of which it knows. A feature is a module, and each of its steps is a
      # method of that module. It defines only those that it needs.
      #
      #   on_require(settings)          The gem is loaded. Nothing may be checked yet, as the app can still turn it off.
      #   on_configure(settings)        The settings may have changed. It is called with the gem off too.
      #   process_settings(settings)    Returns what to add to the settings of the native process.
      #   on_process(process)           The native process has been made.
      #   install_in_api                The gem is on. Patches Sidekiq's API; it may be called again.
      #
      # On the way of a push:
      #
      #   options                       Returns the `sidekiq_options` that it adds.
      #   check_declaration(job, given) A class calls `sidekiq_options` with these keys. `job` has all its options.
      #   check_options(job)            Before the client middleware, for a new job that has any feature's option.
      #   acts_in_tests?(job)           Whether Sidekiq::Testing must run this job through our server middleware.
      #   push_span(job)                With tracing on, returns what Ruby adds to the push's span.
      #   on_push_stopped(job)          Client middleware has stopped the job.
      #   push_fields                   Returns the fields for which it needs `on_push`. Without any, a push is plain.
      #   push_condition                Returns a lambda, if any, that says when it needs `on_push` for every job.
      #   on_push(push)                 Changes a Push. With the gem off, only if it has `steps_when_off?`.
      #   on_push_scope                 The app is opening a PushScope.
      #   ties                          Returns the fields that a job's successor takes over.
      #
      # In a worker:
      #
      #   on_startup(config)            Sidekiq's `:startup`, while other plugins may still be setting up.
      #   on_active_job                 Patches Active Job, through `ActiveSupport.on_load`.
      #   on_launch(config)             Sidekiq is about to build its processors.
      #   server_part(server)           Returns a ServerPart, or nil.
      #   boot_warnings                 Returns what it cannot honour in this app.
      #   hook_lists                    Returns its arrays of the app's blocks, which a second boot must not double.
      #
      # A job uses a feature if it has one of its `job_fields`, or if `serves_class?(job_class)` is true. Only then:
      #
      #   on_start(execution)                        May attach a Part.
      #   around_middleware(execution, instance)     Yields to the app's server middleware.
      #   before_perform(execution, instance)        Yields to go on. Returns false if it has ended the attempt.
      #   on_end(job, outcome, next_run)             Returns effects. `next_run` is a time, if the job goes on.
      #   on_outcome(execution, outcome)             Just before the settlement; for any job that has not succeeded too.
      #
      # Every feature is asked when an attempt leaves the plain path. The first that answers decides:
      #
      #   on_verdict(execution, verdict)             The crate objects to a fetched job. True if it has ended it.
      #   on_foreign_fetch(execution)                Another gem's fetcher took the job.
      #   same_job?(pushed, job)                     Whether a running job pushes itself again.
      #   disguise(execution, error)                 Returns what the middleware gets for an error of `perform`.
      #   on_error(execution, error)                 True if it has ended the attempt, which then is no failure.
      #   withholds_report?(execution, error)        Whether the error handlers are left out.
      #   cancelled?(execution)                      A fact for Outcome, as the next two are.
      #   burial_if_interrupted(execution)           Returns a Burial if the job must not start again.
      #   burial_if_discarded(execution)             Returns a Burial if the job must be kept.
      #   apply_effects(effects)                     Applies its own, for a job that ends without an ack.
      #   active_job_label(job)                      Returns an Active Job's name in metrics, if not its class's.
      #
      # One feature can call steps of the others too: `on_checkpoint(execution)` and `on_refusal(execution, error)`.
      module Features
        class << self
          # Every feature, for a job of which it is not known which it uses.
          attr_reader :all

          def list=(features)
            @list = features
            @all = InUse.new(features)
            @by_step = {}
            # A set of features is a number, with a bit for each position in the list.
            @in_use = Hash.new { |sets, bits| sets[bits] = InUse.new(@list.select { bits.anybits?(bit_of(_1)) }) }
            # The tests are written out, since a loop would add up to a tenth to a no-op that meets them.
            tests = with(:job_fields).flat_map { _1.job_fields.product([bit_of(_1)]) }.map do |field, bit|
              "bits |= #{bit} unless job[#{field.dump}.freeze].nil?"
            end.join("; ")
            @add_fields = module_eval("->(job, bits) { #{tests}; bits } # bits |= 4 unless ...", __FILE__, __LINE__)
            reconsider_classes
          end

          # The features that have this step, in the list's order.
          def with(step) = @by_step[step] ||= @list.select { _1.respond_to?(step) }.freeze

          # Returns each feature's result.
          def call(step, *arguments) = with(step).map { _1.public_send(step, *arguments) }

          # Returns the first result that is not nil or false.
          def ask(step, *arguments)
            with(step).each { |feature| (answer = feature.public_send(step, *arguments)) and return answer }
            nil
          end

          # The features that a job uses, or nil. A job that has only Sidekiq's own fields need not be given.
          def used_by(job, job_class)
            bits = @by_class[job_class] ||= bits_of_class(job_class)
            bits = @add_fields.call(job, bits) if job
            @in_use[bits] unless bits.zero?
          end

          # For a feature whose `serves_class?` may now answer otherwise. Rails' reloader leaves old classes behind,
          # which this must not keep alive.
          def reconsider_classes = @by_class = ObjectSpace::WeakMap.new

          # For a job that ran inline, or that a test has removed.
          def end_without_ack(job, outcome, next_run) = call(:apply_effects, all.effects_of(job, outcome, next_run))

          private

          def bit_of(feature) = 1 << @list.index(feature)

          def bits_of_class(job_class) = with(:serves_class?).sum { _1.serves_class?(job_class) ? bit_of(_1) : 0 }
        end
      end
    end
  end
end
