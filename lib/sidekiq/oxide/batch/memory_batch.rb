# frozen_string_literal: true

module Sidekiq
  module Oxide
    class Batch
      # A batch under Sidekiq::Testing. It follows `src/features/batch/lua/progress.lua`,
      # and the specs keep the two in step.
      class MemoryBatch
        UNRUN = 0
        RETRYING = 1
        DEAD = 2
        SUCCEEDED = 3
        STATES = { retrying: RETRYING, dead: DEAD, succeeded: SUCCEEDED }.freeze

        # Each of the last three has the state of every member that has not succeeded.
        attr_reader :bid, :fields, :invalid, :jobs, :steps, :callbacks
        # Those that have succeeded too.
        attr_reader :children

        # The payloads of the callbacks that fall due are added to `due`.
        def initialize(bid, fields, due)
          @bid = bid
          @fields = fields.merge("created_at" => Time.now.to_f)
          @due = due
          @jobs, @steps, @callbacks = Array.new(3) { {} }
          @on = Hash.new { |events, event| events[event] = [] }
          @invalid = []
          @children = []
        end

        # Nil once it has been deleted.
        def parent = MemoryStore.find(fields["parent"])

        def count(field, number) = fields[field] = fields[field].to_i + number

        def add_callback(event, callback)
          return false if @on[event].size >= CallbackList::MOST_FOR_AN_EVENT

          queue(callback) if fields["#{event}_at"]
          @on[event] << callback
        end

        def note_progress(kind, jid, state_name)
          members = kind == :job ? jobs : callbacks
          return unless members.key?(jid)

          state = STATES[state_name]
          return note_cancelled(jid) if kind == :job && state == DEAD && cancelled?

          state == SUCCEEDED ? members.delete(jid) : members[jid] = [members[jid], state].max
          (kind == :job ? self : parent)&.note_death if state == DEAD
          advance
        end

        def note_death
          fire("death") unless fields["success_at"] || cancelled?
          parent&.note_death
        end

        def note_unfilled
          @unfilled = true
          fire("death") unless cancelled?
        end

        def cancelled? = fields.key?("cancelled_at")

        # Itself and every batch below it that a `cancel` or a `settle` reaches.
        def open_tree = [self, *steps.keys.filter_map { MemoryStore.find(_1) }.flat_map(&:open_tree)]

        def mark_cancelled
          return if fields["success_at"] || cancelled?

          fields["cancelled_at"] = Time.now.to_f
          @unfilled = true
          steps["cancelled:"] = DEAD
        end

        # As `src/features/batch/lua/tally.lua` counts.
        def tally
          return @last_tally if @last_tally

          own = [fields["total"].to_i, *[UNRUN, RETRYING, DEAD].map { jobs.values.count(_1) }, fields["cancelled"].to_i,
                 *[RETRYING, DEAD].map { callbacks.values.count(_1) }]
          [own, *children.map(&:tally)].transpose.map(&:sum)
        end

        # It is being deleted.
        def close_tally
          total, unrun, retrying, dead, cancelled = tally
          @last_tally = [total, 0, 0, unrun + retrying + dead, cancelled, 0, 0]
        end

        def set_step(step, state)
          state == SUCCEEDED ? steps.delete(step) : (steps[step] = state if steps.key?(step))
          advance
        end

        def advance
          state = [lowest(jobs), lowest(steps)].min
          fire("complete") if state >= RETRYING && !@unfilled
          fire("success") if state == SUCCEEDED && !@unfilled && state_of_callbacks >= DEAD
          fire("finish") if state >= DEAD && state_of_callbacks >= DEAD
          parent&.set_step(bid, [state, state_of_callbacks].min)
        end

        private

        def note_cancelled(jid)
          jobs.delete(jid)
          count("cancelled", 1)
          advance
        end

        def state_of_callbacks
          state = lowest(callbacks)
          state == RETRYING && (cancelled? || parent&.cancelled?) ? DEAD : state
        end

        def lowest(members) = members.value?(UNRUN) ? UNRUN : members.values.min || SUCCEEDED

        def fire(event)
          return if fields["#{event}_at"]

          fields["#{event}_at"] = Time.now.to_f
          @on[event].each { |callback| queue(callback) }
        end

        def queue(callback)
          jid, _queue, payload = callback
          callbacks[jid] = UNRUN
          @due << payload
        end
      end
      private_constant :MemoryBatch
    end
  end
end
