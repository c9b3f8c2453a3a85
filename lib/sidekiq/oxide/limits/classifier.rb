# frozen_string_literal: true

require "timeout"

require_relative "wait_list_review"

module Sidekiq
  module Oxide
    # Runs the key blocks of jobs before they have a thread, so that each can wait in Redis with those of its key.
    class Classifier
      # A key block may be slow, and the core's claim on a batch lasts a second.
      LONGEST_BATCH = 0.05
      # Every job with a limit waits behind a key block that hangs.
      LONGEST_KEY_BLOCK = 5

      # Not a StandardError, which the key block might rescue.
      class Overdue < Exception; end # rubocop:disable Lint/InheritException

      def initialize(config, fetcher)
        @config = config
        @fetcher = fetcher
        @published = {}
        @lock = Mutex.new
      end

      def start(worker)
        core = worker.classifier
        review = WaitListReview.new(@config)
        Service.new(:classifier) do
          review.call
          batch = core.next_batch
          core.commit(wait_lists(batch)) if batch.any?
        end
      end

      # The class's rules. The core is told of a class that has been loaded since boot, or reloaded.
      def rules_of(job_class)
        rules = Rules.of(job_class)
        publish(job_class, rules) unless rules.none? || @published[job_class.name].equal?(rules)
        rules
      end

      private

      def publish(job_class, rules)
        @lock.synchronize do
          @fetcher.rules = JSON.generate(RuleRegistry.settings(job_class))
          @published[job_class.name] = rules
        end
      end

      # A key block may load classes or use the database, as a job does.
      def wait_lists(batch)
        lists = []
        deadline = Clock.monotonic + LONGEST_BATCH
        rules_by_name = Hash.new { |known, name| known[name] = rules_of(Object.const_get(name)) }
        @config[:reloader].call do
          Timeout.timeout(LONGEST_KEY_BLOCK, Overdue) do
            batch.each do |payload|
              lists << wait_list(payload, rules_by_name)
              break if Clock.monotonic > deadline
            end
          end
        end
        lists
      end

      def wait_list(payload, rules_by_name)
        job = Sidekiq.load_json(payload)
        name = job["wrapped"] || job["class"]
        rules_by_name[name].wait_list(job, disposable: true)
      rescue Overdue
        Report.warn("a key block of #{name} has not returned in #{LONGEST_KEY_BLOCK} s, so it runs again on the " \
                    "job's own thread. Keep key blocks quick")
        Rules::UNCLASSIFIED
      rescue Exception # rubocop:disable Lint/RescueException -- The job's own thread meets the error again, and fails the job.
        Rules::UNCLASSIFIED
      end
    end
    private_constant :Classifier
  end
end
