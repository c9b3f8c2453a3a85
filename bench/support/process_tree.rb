# frozen_string_literal: true

# Some processes and all that descend from them, as Linux's /proc shows them.
class ProcessTree
  def initialize(roots)
    @roots = roots
  end

  # Their PSS, in which a page that several processes share counts for each in part.
  def megabytes = pids.sum { File.read("/proc/#{_1}/smaps_rollup")[/^Pss:\s+(\d+)/, 1].to_i } / 1024.0

  # The share of their CPU time during the block that went to threads with this in their names.
  def cpu_share(part_of_name)
    before = ticks
    yield
    used = ticks.to_h { |thread, count| [thread, count - before.fetch(thread, 0)] }
    used.sum { |(_, name), count| name.include?(part_of_name) ? count : 0 }.fdiv(used.values.sum)
  end

  private

  def pids(parents = @roots) = parents.flat_map { |pid| [pid, *pids(of_each_thread(pid, "children").flat_map(&:split))] }

  def ticks
    pids.flat_map { of_each_thread(_1, "stat") }.to_h do |stat|
      id, name, fields = stat.match(/(\d+) \((.*)\) (.*)/).captures
      [[id, name], fields.split[11, 2].sum(&:to_i)]
    end
  end

  def of_each_thread(pid, file)
    Dir["/proc/#{pid}/task/*/#{file}"].filter_map do |path|
      File.read(path)
    rescue Errno::ENOENT, Errno::ESRCH
      nil
    end
  end
end
