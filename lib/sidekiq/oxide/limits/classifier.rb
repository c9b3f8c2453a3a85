# frozen_string_literal: true

require "timeout"

require_relative "key_finder"
require_relative "slot_check"
require_relative "wait_list_review"
require_relative "../core/server_part"

module Sidekiq
  module Oxide
    module Limits
      # Runs the key blocks of jobs before they have a thread, so that each can wait in Redis with those of its key.
      class Classifier < Core::ServerPart
        # A key block may be slow, and the crate's claim on a batch lasts a second.
        LONGEST_BATCH = 0.05
        # Every job with a limit waits behind a key block that hangs.
        LONGEST_KEY_BLOCK = 5

        # Not a StandardError, which the key block might rescue.
        class Overdue < Exception; end # rubocop:disable Lint/InheritException

        def initialize(server)
          super
          @config = server.config
          @finders = {}
          @lock = Mutex.new
        end

        def add_settings(settings) = settings[:fetch][:rules] = RuleRegistry.settings

        def start
          return unless @server.fetches?

          RuleRegistry.listener = method(:publish)
          publish(RuleRegistry.classes) if RuleRegistry.any?
          native = @server.worker.classifier
          review = WaitListReview.new(@config) { |payloads| places(payloads).map(&:first) }
          @service = Core::Service.new(:classifier) do
            review.call
            batch = native.next_batch
            commit(native, places(batch)) if batch.any?
          end
        end

        # Nil for a class without rules. The crate is told of one that has been loaded since boot, or reloaded.
        def finder_for(job_class)
          rules = Rules.of(job_class)
          return if rules.none?

          known_finder(job_class, rules) || @lock.synchronize do
            known_finder(job_class, rules) || add(job_class, rules)
          end
        end

        private

        def known_finder(job_class, rules) = @finders[job_class.name].then { _1 if _1&.serves?(job_class, rules) }

        def add(job_class, rules)
          publish([job_class])
          @finders[job_class.name] = Limits::KeyFinder.new(job_class, rules, @config.server_middleware)
        end

        def publish(classes)
          [@config, *@config.capsules.values].each { _1.server_middleware.extend(Limits::Probe::Chain) }
          Limits::SecretKeys.note(classes)
          Native::Limits.add_rules(@server.fetcher, JSON.generate(RuleRegistry.settings(classes)))
        end

        def commit(native, found)
          Place.store_notes(native.queue, found.map(&:first))
          native.commit(found.map(&:last))
        end

        # For the first jobs of the batch, each one's Place, if it was found, and where Redis is to put the job.
        # A key block may load classes or use the database, as a job does.
        def places(batch)
          found = []
          deadline = Core::Clock.monotonic + LONGEST_BATCH
          until found.size == batch.size || (found.any? && Core::Clock.monotonic > deadline)
            @config[:reloader].call do
              Timeout.timeout(LONGEST_KEY_BLOCK, Overdue) { add_places(found, batch, deadline) }
            end
          end
          found
        end

        # Rails caches queries until the reloader's block ends. So a job that has a context has a block to itself.
        def add_places(found, batch, deadline)
          batch.drop(found.size).each_with_index do |payload, index|
            job, finder, alone = read(payload)
            break if alone && index.positive?

            found << (finder ? place_of(job, finder, alone) : [nil, list_without_rules(job)])
            break if alone || Core::Clock.monotonic > deadline
          end
        end

        def read(payload)
          job = Sidekiq.load_json(payload)
          finder = finder_for(Object.const_get(Core::Payload.class_of(job)))
          [job, finder, finder&.restores_context?(job)]
        rescue Exception # rubocop:disable Lint/RescueException -- The job's own thread meets the error again, and fails the job.
          nil
        end

        def list_without_rules(job) = job ? KeyText::NONE : Rules::UNCLASSIFIED

        def place_of(job, finder, has_context)
          return [nil, finder.rules.unclassified] if has_context && finder.doubts?(job)

          place = has_context ? finder.wait_list(job, disposable: true) : finder.wait_list_without_context(job)
          [place, finder.rules.destination(job, place)]
        rescue Overdue
          Core::Report.warn("a key block of #{Core::Payload.class_of(job)} has not returned in " \
                            "#{LONGEST_KEY_BLOCK} s, so it runs again on the job's own thread. Keep key blocks quick")
          [nil, finder.rules.unclassified]
        rescue Exception # rubocop:disable Lint/RescueException -- The job's own thread meets the error again, and fails the job.
          [nil, finder.rules.unclassified]
        end
      end
    end
  end
end
