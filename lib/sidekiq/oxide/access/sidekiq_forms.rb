# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Access
      # What each of Sidekiq's own forms does. Where a request names several buttons, the one that Sidekiq obeys counts.
      module SidekiqForms
        # Each button's name, and its action.
        FAILED = { "retry" => :retry, "delete" => :discard, "kill" => :kill }.freeze
        SCHEDULED = { "delete" => :discard, "add_to_queue" => :enqueue }.freeze
        MOST_NAMED = 10

        # Some entries of a sorted set: those that are ticked, or the one in the path.
        Entries = Data.define(:set, :buttons) do
          def form(params, key: params["key"])
            action = buttons.find { |name, _| params[name] }&.last or return

            Form.new(action, -> { SidekiqForms.describe("#{set.new.name} set", jobs(Array(key).grep(String))) })
          end

          private

          def jobs(keys) = keys.map { _1.split("-", 2) }.filter_map { |at, jid| set.new.fetch(at.to_f, jid).first }
        end

        WholeSet = Data.define(:set, :action) do
          def form(_params) = Form.new(action, -> { ["the whole #{set.new.name} set", set.new.size] })
        end

        # Without Sidekiq Pro, it clears the queue whichever button is named.
        module WholeQueue
          def self.form(params, name:)
            change = { "pause" => :pause, "unpause" => :resume }.find { |button, _| params[button] } if Sidekiq.pro?
            return Form.new(change.last, -> { ["queue #{name}", 1] }) if change

            Form.new(:discard, -> { ["the whole queue #{name}", Sidekiq::Queue.new(name).size] })
          end
        end

        module QueuedJob
          def self.form(params, name:)
            job = -> { Sidekiq::JobRecord.new(params["key_val"].to_s, name) }
            Form.new(:discard, -> { SidekiqForms.describe("queue #{name}", [job.call]) })
          end
        end

        module Processes
          def self.form(params)
            action = %i[stop quiet].find { params[_1.name] } or return
            all = -> { ["every process", Sidekiq::ProcessSet.new.count { !_1.embedded? }] }
            Form.new(action, params["identity"] ? -> { ["process #{params["identity"]}", 1] } : all)
          end
        end

        # These are posted, and change only what the visitor sees.
        module View
          def self.form(_params) = Form::VIEW
        end

        ROUTES = {
          "/busy" => Processes,
          "/queues/:name" => WholeQueue,
          "/queues/:name/delete" => QueuedJob,
          "/retries" => Entries.new(RetrySet, FAILED),
          "/retries/:key" => Entries.new(RetrySet, FAILED),
          "/retries/all/retry" => WholeSet.new(RetrySet, :retry),
          "/retries/all/delete" => WholeSet.new(RetrySet, :discard),
          "/retries/all/kill" => WholeSet.new(RetrySet, :kill),
          "/morgue" => Entries.new(DeadSet, FAILED),
          "/morgue/:key" => Entries.new(DeadSet, FAILED),
          "/morgue/all/retry" => WholeSet.new(DeadSet, :retry),
          "/morgue/all/delete" => WholeSet.new(DeadSet, :discard),
          "/scheduled" => Entries.new(ScheduledSet, SCHEDULED),
          "/scheduled/:key" => Entries.new(ScheduledSet, SCHEDULED),
          "/scheduled/all/add_to_queue" => WholeSet.new(ScheduledSet, :enqueue),
          "/scheduled/all/delete" => WholeSet.new(ScheduledSet, :discard),
          **%w[/change_locale /filter/metrics /filter/retries /filter/scheduled /filter/dead].to_h { [_1, View] }
        }.freeze

        # A subject and a count, with nothing of the jobs' arguments.
        def self.describe(place, jobs)
          names = jobs.first(MOST_NAMED).map { "#{_1["wrapped"] || _1["class"]} #{_1["jid"]}" }
          [[place, *(names.join(", ") if names.any?)].join(": "), jobs.size]
        end
      end
    end
  end
end
