# frozen_string_literal: true

require_relative "support/suite"

# A worker's resident memory.
class Memory < Suite
  def memory
    stock, oxide = pairs(1) do |ours|
      process = worker(ours, metrics_port: port)
      (ours ? [100_000, 900_000] : [100_000]).map { |count| run_jobs { fill(count) } && rss(process) }
    end.map(&:first)
    report "Memory after 100,000 jobs", "stock #{figure(stock[0])} MB, oxide #{figure(oxide[0])} MB"
    report "  after 1,000,000", "oxide #{figure(oxide[1])} MB"
  end

  def large_payloads
    sides = pairs(1) do |oxide|
      fill(200, payload("Noop", "x" * 5_000_000))
      process = worker(oxide)
      run_jobs { nil }
      File.read("/proc/#{process.pid}/status")[/VmHWM:\s+(\d+)/, 1].to_i / 1024.0
    end
    compare("Peak memory with 200 payloads of 5 MB", "MB", *sides)
  end

  def many_classes
    trial do
      process = worker(true, metrics_port: port)
      sizes = [0...1000, 1000...10_000].map do |numbers|
        run_jobs { push_raw(*numbers.map { payload("Noop", wrapped: "Job#{_1}") }) }
        "#{figure(get("/metrics").body.size / 1e6)} MB a scrape and #{figure(rss(process))} MB in all"
      end
      report "With 1,000 job classes", sizes.first
      report "  with 10,000", sizes.last
    end
  end

  private

  def run_jobs
    marks = events("mark").size
    yield
    push("Mark")
    await_events("mark", marks + 1, 300)
  end
end
