# frozen_string_literal: true

module Sidekiq
  module Oxide
    # The part of an Execution that sees to it that a job starts only with the slots of its limits.
    module ExecutionSlots
      # False if the job must wait, and has gone to its wait list.
      #
      # Most jobs come from there, with their slots. One does not if its class had not been loaded when it was fetched,
      # or its key block raised in the classifier, as it then does here.
      def take_slots(job_class)
        return true unless own_fetch?

        rules = @server.classifier.rules_of(job_class)
        return true if rules.none?

        @has_rate = rules.rate?
        rules.met_by?(fetcher.wait_list(@token)) || take_slots_or_wait(rules.wait_list(@job_hash))
      end

      # The last step before the app's middleware.
      def note_rate_start = (fetcher.note_rate_start(@token) if @has_rate)

      private

      def take_slots_or_wait(list)
        return true if fetcher.take_slots(@token, list)

        finish(:returned, [[:wait_list, list]])
        false
      end
    end
    private_constant :ExecutionSlots
  end
end
