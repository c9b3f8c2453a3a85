# frozen_string_literal: true

require_relative "../history"
require_relative "criteria"
require_relative "fake_jobs"
require_relative "redis_jobs"

module Sidekiq
  module Oxide
    module Finding
      # Finds one job by an id. Where the job is says how it stands, and the history says so only if it is nowhere.
      module Lookup
        JOBS = Core::Backend.new(live: RedisJobs, test: FakeJobs)
        # A job that moves during a search can be missed.
        SEARCHES = 2
        DONE = %i[succeeded skipped].freeze

        # The criteria of the jobs with one of these ids. An Active Job also names the jid before its own.
        Ids = Data.define(:ids) do
          def possible_in?(_place) = true

          def needles(_places) = [ids.map { _1[Criteria::VERBATIM].to_s }]

          def met_by_stored?(stored)
            [*Values.ids(stored.job), Core::ActiveJobSupport.data(stored.job)&.[]("provider_job_id")].intersect?(ids)
          end
        end

        # Tells of a job's last attempt what Stored tells of its place.
        Ended = Data.define(:attempt) do
          def at = attempt.at

          def worker = attempt.worker

          def progress = attempt.progress

          def queue = nil

          def reason = nil
        end

        # The same for a job that nothing is known of.
        Unknown = Data.define(:reason) do
          def at = nil

          def worker = nil

          def queue = nil
        end

        class << self
          def call(id)
            id = String.new(id, encoding: "UTF-8").scrub
            records = records_of(id)
            SEARCHES.times do
              stored = find(Ids.new([id, *records.flat_map { Values.ids(_1.job).first }].uniq), records)
              return of_stored(stored) if stored

              records = records_of(id) unless done?(records)
              break if ending_in(records)
            end
            records.any? ? of_records(records) : missing(id)
          end

          def of_stored(stored) = FoundJob.new(stored.state, stored.job, stored) { attempts_of(stored.job) }

          # Of the record with which a job has ended. The others are read only if they are asked for.
          def of_ended(record)
            FoundJob.new(record.attempt.outcome, record.job, Ended.new(record.attempt)) { attempts_of(record.job) }
          end

          # Of a job that is in no place.
          def of_records(records)
            last = ending_in(records) || records.last
            state = ending_in(records) ? last.attempt.outcome : :gone
            FoundJob.new(state, last.job, Ended.new(last.attempt)) { records.map(&:attempt) }
          end

          def attempts_of(job) = records_of(Values.ids(job).first).map(&:attempt)

          # Oldest first. For one jid of an Active Job, they include those of its others.
          def records_of(id)
            found = []
            History::RECORDS.current.each({ id: }) { found << _1 if Values.ids(_1.job).include?(id) }
            lasting_id = found.first && Values.ids(found.first.job).first
            return records_of(lasting_id) if lasting_id && lasting_id != id && Values.ids(found.first.job).size > 1

            found.reverse.uniq.sort_by.with_index { |record, position| [record.began_at, position] }
          end

          # Why finding no job does not prove that there was none. Nil if the history has missed nothing.
          def doubt
            at = History::RECORDS.current.missed_at or return
            "The history has missed some jobs, last at #{at.getutc}, as it does when a long queue is cleared."
          end

          private

          # A job that has done its work is not looked for in the backlog, which can be long.
          def find(ids, records)
            states = done?(records) ? Places::WITH_A_PROCESS : Criteria::STORED
            JOBS.current.new(ids).each_page(states) { |jobs| return jobs.first if jobs.any? }
            nil
          end

          # After a recovery there may be a second copy.
          def done?(records)
            outcomes = records.map { _1.attempt.outcome }
            DONE.include?(outcomes.last) && !outcomes.include?(:recovered)
          end

          # It need not be the last, as some times are from Redis's clock and others from a worker's.
          def ending_in(records) = records.reverse.find { Criteria::ENDED.include?(_1.attempt.outcome) }

          def missing(id)
            return FoundJob.new(:too_old, { "jid" => id }) if History::RECORDS.current.forgotten?(id)

            FoundJob.new(:unknown, { "jid" => id }, Unknown.new(doubt))
          end
        end
      end
    end
  end
end
