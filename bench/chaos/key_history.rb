# frozen_string_literal: true

module ChaosRun
  # The jobs of one ordered key, as JobHistory values in the order of their push. `ends` has the times at which each was done.
  KeyHistory = Data.define(:jobs, :ends, :timeline) do
    # Those that started before the one ahead of them was done, or that started again after the next had.
    def out_of_order
      jobs.select { ends.key?(_1.id) }.each_cons(2).filter_map do |ahead, behind|
        next behind if behind.starts.min < ends[ahead.id].min

        ahead unless ahead.starts.all? { in_turn?(_1, behind.starts.min) }
      end
    end

    private

    # A failover can lose acks, and the key then goes through those jobs again. A frozen worker can start what it had fetched.
    def in_turn?(start, next_start)
      start < next_start || timeline.between(next_start, start).any? { _1.loses_writes || _1.name == :freeze_process }
    end
  end
end
