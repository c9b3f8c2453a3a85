# frozen_string_literal: true

require_relative "finding/criteria"
require_relative "finding/lookup"
require_relative "finding/search"
require_relative "found_jobs"

module Sidekiq
  module Oxide
    # The methods of {Oxide} that find jobs.
    module Finding
      # Finds a job, wherever it is. With the `history` setting, that includes one that has ended.
      #
      # @param jid [String] a job's jid, or an Active Job's `job_id`
      # @return [FoundJob] with the state `:unknown` or `:too_old` if there is none
      def job(jid)
        raise ArgumentError, "#{jid.inspect[0, 300]} is not a job's id" unless jid.is_a?(String) && !jid.empty?

        Lookup.call(jid)
      end

      # Finds the jobs that meet all of the criteria.
      #
      # @option criteria [Class, String] :class for an Active Job, its own
      # @option criteria [Object] :arg text, a number or a record, anywhere in the job's arguments or its context; or a
      #   hash of those, each by the key that it stands under
      # @option criteria [Object] :key what a key block of its limits or its fair share gives
      # @option criteria [String] :tag
      # @option criteria [String] :queue
      # @option criteria [String] :text any of those, or its jid
      # @option criteria [Symbol, Array<Symbol>] :state `:pending` stands for each state in which a job waits to run
      # @return [FoundJobs]
      def search(**criteria) = FoundJobs.new(Search.new(Criteria.new(criteria)))
    end
    private_constant :Finding
  end
end
