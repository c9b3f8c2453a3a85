# frozen_string_literal: true

require_relative "batch_tree"

module ChaosRun
  # What became of one batch. `journal` is as Journal.read gives it, and `dead` has the names of dead members.
  BatchHistory = Data.define(:path, :journal, :dead, :timeline) do
    def called_back_early?
      members = BatchTree.members_with_childrens(path)
      alive = any_dead? ? [] : members
      early?("complete", "start", alive.reject { added_after_complete?(_1) }) || early?("finish", "done", alive) ||
        early?("success", "done", members) || early?("success", "success", BatchTree.below(path)) || early?("success", "complete", [path])
    end

    def queued_twice? = queue_times.any? { _1.uniq.size > 1 }

    def never_called_back? = (any_dead? ? %w[finish] : %w[complete success finish]).any? { times(_1, path).empty? }

    # An old master can run the jobs of a block that then raises, or whose process is killed, before it has a replica.
    def never_made?
      root = path[%r{\A.+?/top}]
      starts = BatchTree.members_with_childrens(root).flat_map { times("start", _1) }
      times("filled", root).empty? && starts.all? { timeline.failing_over?(_1) }
    end

    def to_s = "batch #{path}: called back at #{%w[complete success finish].to_h { [_1, times(_1, path)] }}"

    private

    def times(event, name) = journal[event].fetch(name, [])

    def queue_times = %w[complete success finish].map { times("queued-#{_1}", path) }

    def any_dead? = dead.intersect?(BatchTree.members_with_childrens(path))

    # A job that a fault keeps from adding has run once all the same, and adds in its retry.
    def added_after_complete?(name)
      name.end_with?("#added") && times("added", name).none? { _1 < (times("queued-complete", path).min || 0) }
    end

    def early?(event, awaited, names)
      called_at = times(event, path).min
      called_at && !names.all? { |name| times(awaited, name).any? { _1 < called_at } }
    end
  end
end
