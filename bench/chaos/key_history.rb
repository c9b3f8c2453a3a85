# frozen_string_literal: true

module ChaosRun
  # The jobs of one ordered key, as JobHistory values in the order of their push. `ends` has the times at which each was done.
  KeyHistory = Data.define(:jobs, :ends, :timeline) do
    # Those that started before the one ahead of them was done.
    def out_of_order = neighbours.select { |ahead, behind| behind.starts.min < ends[ahead.id].min }.map(&:last)

    # Those that started again after the next had.
    def repeated_out_of_turn
      neighbours.reject { |ahead, behind| ahead.starts.all? { in_turn?(_1, behind.starts.min) } }.map(&:first)
    end

    private

    def neighbours = jobs.select { ends.key?(_1.id) }.each_cons(2)

    # A failover can lose acks, and the key then goes through those jobs again. A frozen worker can start what it had fetched.
    def in_turn?(start, next_start)
      start < next_start || timeline.between(next_start, start).any? { _1.loses_writes || _1.name == :freeze_process }
    end
  end
end
