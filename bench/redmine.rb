# frozen_string_literal: true

require_relative "redmine/site"
require_relative "support/process_tree"
require_relative "support/suite"

# A real app: Debian's Redmine on PostgreSQL, with YJIT.
class RedmineRows < Suite
  WARM_UP = 300
  MEASURED = 700
  FORKED = { processes: 4, refork_after: 150 }.freeze
  SETTLING_SECONDS = 5
  PHASE_SECONDS = 12
  # Stock's threads, and the mixes at which that many may be the best. Five is its default.
  FIXED_SIZES = { 5 => %i[webhook mixed export], 8 => %i[mixed], 100 => %i[webhook] }.freeze

  class << self
    attr_accessor :site
  end

  def redmine
    stock, oxide = rounds(
      -> { steady_state(redmine_workers(1, 5)) },
      -> { steady_state(redmine_workers(1, 5, oxide: {})) }
    )
    compare_on(:megabytes, "Redmine, one process: PSS", "MB", stock, oxide)
    compare_on(:rate, "  throughput", "jobs/s", stock, oxide)
    report "  the gem's own threads", "#{figure(median(oxide.map { _1[:own_share] }) * 100)}% of the worker's CPU"
  end

  def redmine_forks
    stock, tuned, oxide = rounds(
      -> { steady_state(redmine_workers(4, 5)) },
      -> { steady_state(redmine_workers(4, 3, env: { "LD_PRELOAD" => RedmineSite::JEMALLOC })) },
      -> { steady_state(redmine_workers(4, 3, oxide: FORKED)) }
    )
    compare_on(:megabytes, "Redmine, four workers with refork_after: PSS", "MB", stock, oxide)
    compare_on(:rate, "  throughput", "jobs/s", stock, oxide)
    compare_on(:yield, "  for each GB", "jobs/s", stock, oxide)
    compare_on(:yield, "  for each GB, against jemalloc and 3 threads", "jobs/s", tuned, oxide, baseline: "tuned stock")
  end

  def redmine_threads
    fixed = FIXED_SIZES.map { |threads, mixes| -> { phases(mixes, 1) { redmine_workers(1, threads) } } }
    *stock, oxide = rounds(*fixed, lambda {
      phases(RedmineSite::MIXES.keys, SETTLING_SECONDS) { redmine_workers(1, 5, oxide: { max_concurrency: 200 }, pool: 50) }
    })
    usual = stock.fetch(FIXED_SIZES.keys.index(5))
    compare_on(:webhook, "Redmine, max_concurrency 200: webhooks, against 5 threads", "jobs/s", usual, oxide)
    RedmineSite::MIXES.each_key do |mix|
      best = stock.select { _1.first.key?(mix) }.max_by { |runs| median(runs.map { _1[mix] }) }
      compare_on(mix, "  #{mix} phase, against #{FIXED_SIZES.keys[stock.index(best)]} threads", "jobs/s", best, oxide)
    end
    compare_on(:mail, "  a mail's median time, against 5 threads", "ms", usual, oxide)
  end

  def redmine_ageing
    site
    trial do
      tree = redmine_workers(4, 3, oxide: FORKED)
      jobs = site.backlog(:mixed)
      [2000, 10_000, 20_000, 30_000].each do |total|
        run_until(jobs) { started >= total }
        report "Redmine, four workers with refork_after, #{figure(total)} jobs on", "#{figure(tree.megabytes)} MB of PSS"
      end
    end
  end

  private

  def site
    self.class.site ||= trial do
      skip "Redmine runs on the toolchain's Ruby: set STACK=current" unless ENV["STACK"] == "current"
      %w[extras redmine].each { system(File.join(ROOT, "bin/toolchain"), _1, out: File::NULL, exception: true) }
      RedmineSite.new(program("postgres")).tap do |site|
        at_exit { site.kill }
        site.preparations.each { |command| spawn_child(*command, env: site.env).then { raise _1.log.lines.grep_v(/ INFO /).join unless _1.wait(600).success? } }
      end
    end
  end

  # Each side's results, from rounds in which the sides take turns at going first.
  def rounds(*sides)
    site
    Array.new(few) { |round| sides.rotate(round).map { trial(&_1) }.rotate(-round) }.transpose
  end

  def compare_on(name, title, unit, *sides, **) = compare(title, unit, *sides.map { |runs| runs.map { _1.fetch(name) } }, **)

  # `oxide` has the gem's settings.
  def redmine_workers(count, threads, oxide: nil, env: {}, pool: threads)
    settings = oxide ? oxide.to_h { |name, value| ["SIDEKIQ_OXIDE_#{name.upcase}", value.to_s] }.merge("OXIDE" => "1") : {}
    env = site.env.merge(settings, env, "DATABASE_URL" => "#{site.env["DATABASE_URL"]}?pool=#{pool}")
    commands = Array.new(oxide ? 1 : count) do
      spawn_child(RbConfig.ruby, "-rbundler/setup", SIDEKIQ, "-r", RedmineSite::APP, "-c", threads.to_s, env:)
    end
    @pushed = 0
    @workers = await_events("boot", count, 300).size
    ProcessTree.new(commands.map(&:pid))
  end

  def steady_state(tree)
    jobs = site.backlog(:mixed)
    run_until(jobs) { started >= WARM_UP * @workers }
    rate = nil
    own_share = tree.cpu_share("oxide") { rate, = runs_during { run_until(jobs) { started >= (WARM_UP * @workers) + MEASURED } } }
    megabytes = tree.megabytes
    { rate:, megabytes:, yield: rate * 1024 / megabytes, own_share: }
  end

  # Each mix's jobs/s, from some seconds after the change to it, and the mails' median milliseconds.
  def phases(mixes, settling)
    yield
    run_until(site.backlog(:mixed)) { started >= WARM_UP }
    mixes.each_with_object({}) do |mix, figures|
      redis.call("DEL", "queue:default")
      jobs = site.backlog(mix)
      run_for(jobs, settling)
      figures[mix], runs = runs_during { run_for(jobs, PHASE_SECONDS) }
      figures[:mail] = median(runs.filter_map { _1["seconds"] * 1000 if _1["id"].include?("Mail") }) if mix == :mixed
    end
  end

  def run_for(jobs, seconds) = (now + seconds).then { |deadline| run_until(jobs) { now >= deadline } }

  # Keeps the queue full meanwhile.
  def run_until(jobs)
    eventually(1800) do
      if redis.call("LLEN", "queue:default") < 500
        push_raw(*Array.new(500) { jobs.next })
        @pushed += 500
      end
      yield
    end
  end

  def started = @pushed - redis.call("LLEN", "queue:default")

  # The rate of the jobs that ended during the block, and their records.
  def runs_during
    began = Time.now.to_f
    yield
    ended = Time.now.to_f
    raise "a job failed: #{events("error").first}" if job_errors.any?

    runs = events("ran").select { _1["at"].between?(began, ended) }
    [runs.size / (ended - began), runs]
  end
end
