# frozen_string_literal: true

require_relative "support/suite"

# Jobs that wait beside jobs that compute, in one process with time slices on.
class TimeSlices < Suite
  JOBS = "require #{File.expand_path("support/time_slice_jobs", __dir__).inspect}".freeze
  REAL_APP = "require #{File.expand_path("support/real_app", __dir__).inspect}".freeze
  # One in this many of the Rails app's jobs computes.
  EXPORT_EVERY = 50
  WARM_UP_JOBS = 50
  BACKLOG_JOBS = 300
  STEADY_RATE = 70
  STEADY_SECONDS = 3

  def beside_one = beside(1, "20 waits of 1 ms beside one computing job, median")

  def beside_three = beside(3, "20 waits of 1 ms beside three computing jobs, median")

  def computing_pays
    [1, 9].each do |threads|
      sides = pairs do |oxide|
        worker(oxide, setup: JOBS, time_slice: true)
        push("Crowded", 500, threads)
        await_events("computed").first["id"]
      end
      compare("A computing job beside #{threads} of 10 threads that query", "s", *sides)
    end
  end

  def all_computing
    sides = pairs do |oxide|
      # YJIT compiles a method only after 30 calls, so ten jobs alone would run compiled or not as boot had left it.
      fill(WARM_UP_JOBS, payload("Spanned", 1))
      worker(oxide, setup: JOBS, time_slice: true)
      await_events("span", WARM_UP_JOBS)
      fill(10, payload("Spanned", 60))
      first, last = await_events("span", WARM_UP_JOBS + 10).last(10).flat_map { _1["id"] }.minmax
      10 / (last - first)
    end
    compare("Ten threads that all compute, about 100 ms a job", "jobs/s", *sides)
  end

  def real_app
    sides = pairs { |oxide| run_real_app(oxide, BACKLOG_JOBS) { push_raw(*Array.new(BACKLOG_JOBS * 2) { active_job(_1) }) } }
    compare("A Rails app with a backlog", "jobs/s", *sides.map { |side| side.map { rate(_1) } })
    compare_job_times("  job time, median", sides)
  end

  def real_app_steady
    count = STEADY_RATE * STEADY_SECONDS
    sides = pairs { |oxide| run_real_app(oxide, count) { pace(STEADY_RATE, STEADY_SECONDS) { push_raw(active_job(_1)) } } }
    compare_job_times("The Rails app at #{STEADY_RATE} jobs/s: job time, median", sides)
  end

  private

  # The querying jobs run one after another, and stock needs seconds for each.
  def beside(computing, title)
    stock, oxide = pairs do |ours|
      computing.times { push("Endless") }
      worker(ours, setup: JOBS, time_slice: true)
      await_events("computing", computing)
      (1..(ours ? 15 : 3 / computing)).each { |count| push("Querying") && await_events("queried", count) }
      median(ids("queried")) * 1000
    end
    compare(title, "ms", stock, oxide)
    report "  times as fast", figure(median(stock.zip(oxide).map { |theirs, ours| theirs / ours }))
  end

  # The class, start and end of the first `count` jobs to end, of those that the block pushes.
  def run_real_app(oxide, count)
    push_raw(*Array.new(WARM_UP_JOBS) { active_job(_1) })
    env = { "REDIS_URL" => distant_url, "BATCHES" => "#{WARM_UP_JOBS} #{count}" }
    worker(oxide, log: "info", setup: REAL_APP, enabled: oxide, time_slice: true, env:)
    await_events("runs")
    yield
    await_events("runs", 2, 120).last["id"]
  end

  def active_job(index)
    name = (index % EXPORT_EVERY).zero? ? "ExportJob" : "SyncOrderJob"
    data = { job_class: name, job_id: SecureRandom.uuid, queue_name: "default", arguments: [], executions: 0, exception_executions: {}, locale: "en" }
    payload("ActiveJob::QueueAdapters::SidekiqAdapter::JobWrapper", data, wrapped: name)
  end

  def rate(runs) = (runs.size - 1) / (runs.last.last - runs.first.last)

  def compare_job_times(title, sides)
    compare(title, "ms", *job_times(sides, 0.5))
    compare("  job time, 99th percentile", "ms", *job_times(sides, 0.99))
    compare("  querying jobs alone, 99th percentile", "ms", *job_times(sides, 0.99, "SyncOrderJob"))
    compare("  computing jobs alone, median", "ms", *job_times(sides, 0.5, "ExportJob"))
  end

  def job_times(sides, share, only = nil)
    sides.map do |side|
      side.map { |runs| percentile(runs.filter_map { |name, began, ended| ended - began if [nil, name].include?(only) }, share) * 1000 }
    end
  end
end
