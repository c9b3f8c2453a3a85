# frozen_string_literal: true

require_relative "../cancellation"
require_relative "lookup"

module Sidekiq
  module Oxide
    module Finding
      # Finds the jobs that meet some criteria: first those that are stored, and then those that the history has.
      class Search
        CANCELLABLE = [*Criteria::PENDING, *Places::WITH_A_PROCESS].freeze
        # The end of a key's head, or of a running job, lets the next job start. So those go last.
        REMOVAL_ORDER = [%i[queued waiting held], %i[scheduled retrying]].freeze
        # Each pass finds the jobs that had moved during the one before.
        MOST_PASSES = 3
        # A job whose last attempt is older than this, in seconds, has not just slipped past the scan.
        SETTLED_AFTER = 60

        extend Cancellation

        def initialize(criteria)
          @criteria = criteria
        end

        def each
          seen = Set.new
          jobs.each_page(@criteria.states & Criteria::STORED) do |page|
            page.each { yield Lookup.of_stored(_1) if seen.add?(Values.ids(_1.job).first) }
          end
          each_record do |record|
            next unless @criteria.met_by_record?(record.job) && seen.add?(Values.ids(record.job).first)

            of_record(record).then { yield _1 if @criteria.states.include?(_1.state) }
          end
        end

        # How many jobs `cancel` would take, and when the latest of them was created.
        def count_cancellable
          created = {}
          jobs.each_page(@criteria.states & CANCELLABLE) do |page|
            page.each { created[_1.jid] = _1.created_at }
          end
          [created.size, created.values.max]
        end

        # With the time from `count_cancellable`, it leaves the jobs that have been created since they were counted.
        def cancel(created_until: nil, &progress)
          raise ArgumentError, "cancel needs a criterion, such as state: :pending" if @criteria.is_empty

          cancelled = Set.new
          MOST_PASSES.downto(1) do |passes_left|
            before = cancelled.size
            moved = REMOVAL_ORDER.flat_map { remove_stored(_1, cancelled, created_until, &progress) }
            singles = passes_left == 1 ? moved : []
            jobs.each_page(@criteria.states & (CANCELLABLE - Places::PENDING)) { singles += older(_1, created_until) }
            singles.each { cancel_one(_1, cancelled, &progress) }
            break if cancelled.size == before && moved.empty?
          end
          cancelled.size
        end

        private

        def jobs = Lookup::JOBS.current.new(@criteria)

        # An unsent job is not found, but is dropped once a worker fetches it.
        def cancel_one(stored, cancelled)
          return if cancelled.include?(stored.jid)

          cancelled << stored.jid if Search.cancel(stored.jid) || stored.state == :unsent
          yield cancelled.size if block_given?
        end

        def each_record(&)
          return if (@criteria.states - Criteria::STORED).empty?

          records = History::RECORDS.current
          records.each({ id: @criteria.id }, &) if @criteria.id
          records.each({ terms: @criteria.terms }, &)
        end

        def of_record(record)
          outcome = record.attempt.outcome
          return Lookup.of_ended(record) if Criteria::ENDED.include?(outcome)

          id = Values.ids(record.job).first or return Lookup.of_records([record])
          found = Lookup.of_records(Lookup.records_of(id).then { _1.any? ? _1 : [record] })
          found.state == :gone && (Time.now - found.at < SETTLED_AFTER || partial?) ? Lookup.call(id) : found
        end

        # Whether some places were left out of the scan.
        def partial? = (Criteria::STORED - @criteria.states).any?

        # Returns those that had moved.
        def remove_stored(states, cancelled, created_until)
          moved = []
          source = jobs
          source.each_page(@criteria.states & states) do |page|
            page = older(page, created_until)
            removed = source.remove(page).each { cancelled << _1.jid }
            moved.concat(page - removed)
            yield cancelled.size if block_given?
          end
          moved
        end

        def older(page, time) = time ? page.select { _1.created_at <= time } : page
      end
    end
  end
end
