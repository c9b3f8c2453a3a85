# frozen_string_literal: true

RSpec.describe "A cron file in sidekiq-scheduler's format", :one_stack do
  let(:flat) { "Quick:\n  every: 5m\n" }

  def nest(text, *keys) = keys.reverse.reduce(text) { |inner, key| "#{key}:\n#{inner.gsub(/^/, "  ")}" }

  # Each file's entries and warnings, or its error.
  def read(*files, queues: nil)
    paths = files.each_with_index.map { |text, index| write("#{index}.yml", text) }
    script(<<~RUBY, env: { "APP_ENV" => "production" })
      require "sidekiq/oxide/cron/schedule"
      #{paths}.map do |path|
        file = Sidekiq::Oxide.const_get(:Cron)::ScheduleFile.new(path, sees_classes: true, queues: #{queues.inspect})
        next "left to others" unless file.for_this_process?

        file.entries.map { [*_1.settings.values_at(:name, :cron, :class, :enabled), *_1.job.instance_variable_get(:@arguments).plain] } + file.warnings
      rescue Sidekiq::Oxide::ConfigurationError => e
        e.message
      end
    RUBY
  end

  it "reads the same however it is nested or written" do
    nested = ":concurrency: <%= 2 + 3 %>\n:queues:\n  - [default, 2]\n#{nest(flat, ":scheduler", ":schedule")}"
    files = [flat, nested, "\uFEFF#{nested.gsub("\n", "\r\n")}", nest(flat, "scheduler", "schedule"), ":verbose: true\n#{nest(flat, ":schedule")}",
             "#{nest("Failing: { every: 1h }\n", ":scheduler", ":schedule")}#{nest(flat, "production", ":scheduler", ":schedule")}",
             "shared: &shared\n#{nest(flat, ":scheduler", ":schedule").gsub(/^/, "  ")}production:\n  <<: *shared\n",
             "#{nest(flat, ":schedule")}:scheduler:\n  :dynamic: true\n", flat.sub("every", "interval"), flat.sub("every", ":every"),
             flat.sub("5m", "['5m']"), flat.sub("5m", "[5m, overlap: false]"), "#{flat}  cron:\n  enabled: true\n  description: Often\n",
             "#{flat}  rails_env: staging, production\nFailing: { every: 1h, rails_env: staging }\n", "#{flat}Failing: { in: 1h, enabled: false }\n",
             nest("often: &often\n  every: 5m\nQuick:\n  <<: *often\n", ":scheduler", ":schedule"), "Quick: &often\n  every: 5m\n"]
    expect(read(*files)).to all(eq([["Quick", "@every 5m", "Quick", true]]))
  end

  it "gives each key sidekiq-scheduler's meaning" do
    expect(read(<<~YAML).first).to match [
      Quick: { cron: ["0 9 * * * Asia/Tokyo", first_in: 1m], args: "7" }
      late: { every: [24h, first_in: 45m], class: Quick, args: [1, 2] }
      soon: { every: [1 hour, first_in: 0s], class: Quick, enabled: <%= nil %> }
      unset: { cron: "<%= ENV["UNSET"] %>", class: Quick }
    YAML
      ["Quick", "0 9 * * * Asia/Tokyo", "Quick", true, "7"], ["late", "@every 24h + 45m", "Quick", true, 1, 2], ["soon", "@every 1 hour", "Quick", false],
      /"Quick": first_in is ignored/, /"late": first_in shifts/, /"soon": first_in shifts/, /"unset": its cron is empty/
    ]
  end

  it "follows the scheduler's options and the environment" do
    listened = ":scheduler:\n  :listened_queues_only: true\n  :schedule:\n    far: { every: 5m, class: Quick, queue: far }\n"
    files = [listened, "#{listened}    Quick: { every: 5m }\n", listened.sub("listened_queues_only: true", "enabled: false"),
             nest(flat, "staging", ":scheduler", ":schedule")]
    expect(read(*files, queues: ["default"]))
      .to match ["left to others", [include("@every 5m", "Quick")], "left to others", [/no entries for the environment production/]]
  end

  it "reads the environment's section of a schedule's own file, in either format" do
    files = ["test:\n#{nest("Failing: { every: 1h }\n", "staging")}#{nest(flat, "production")}",
             "default: &all\n  Quick: { every: 5m }\nproduction:\n  <<: *all\n", "production: &live\n  Quick: { cron: '@every 5m', class: Quick }\n"]
    expect(read(*files)).to all(eq([["Quick", "@every 5m", "Quick", true]]))
    expect(read(nest(flat, "staging"), "production: { cron: '@daily', class: Quick, args: { every: 5m } }"))
      .to match [[/no entries for the environment production/], [include("production", "@daily")]]
  end

  it "warns of an entry that is outside the schedule" do
    nested = "often: &often { every: 5m }\n#{nest(flat, ":scheduler", ":schedule")}"
    expect(read("#{nested}  Failing: { every: 1h }\n", "#{nested}Failing: { cron: '@daily' }\n"))
      .to all(match([include("Quick"), /"Failing" is not indented under schedule/]))
  end

  it "leaves alone a file of sidekiq-cron's that only looks like one" do
    files = %w[schedule scheduler].map { "options: &o { every: 5m, enabled: true, tags: 1 }\n#{_1}: { cron: '@daily', class: Quick, args: '7' }\n" }
    expect(read(*files)).to eq(%w[schedule scheduler].map { [[_1, "@daily", "Quick", true, 7]] })
  end

  it "is refused with the entry and the cause" do
    faults = { flat.sub("5m", "often") => /"often" is not a duration/, flat.sub("5m", "0.5s") => /whole seconds/, flat.sub("every", "in") => /Call perform_in/,
               "Quick: { at: 2030/01/01 }" => /Call perform_at/, "#{flat}  cron: '@daily'" => /both cron and every/,
               flat.sub("5m", "[5m, times: 3]") => /option "times"/, flat.sub("5m", "[5m, 6m]") => /must be one value/,
               "#{flat}  enabled: maybe" => /enabled is "maybe"/, "#{flat}  queeu: low" => /"queeu" is not one of/,
               flat.sub("every", "evry") => /no cron, every or interval/, flat.sub("Quick", "Qiuck") => /no class Qiuck/, "#{flat}  tags: a" => /tags is "a"/ }
    expect(read(*faults.keys)).to match(faults.values.map { match(/entry "Q\w+": .*#{_1}/) })
  end

  it "is refused as a sidekiq.yml that has no schedule" do
    expect(read(":concurrency: 5\n:queues: [default]\n").first).to include("Sidekiq's settings, but no schedule")
  end

  it "runs an interval once across the fleet, from the file that Sidekiq reads too" do
    entry = "Quick: { every: 2s, queue: ticks, include_metadata: true, backtrace: 5 }\n"
    path = write("sidekiq.yml", ":concurrency: 2\n#{nest(entry, ":scheduler", ":schedule")}")
    2.times { start_worker("-C", path, cron_file: path) }
    count = queued("ticks").size
    jobs = eventually { queued("ticks").then { _1 if _1.size >= count + 2 } }
    times = jobs.map { _1["args"].first["scheduled_at"].to_i }
    expect([times, jobs]).to match [all(be_even).and(eq(times.uniq)), all(include("backtrace" => 5))]
  end

  it "passes keywords to an Active Job, from a worker and from a monitor alike" do
    setup = "#{fixture("cron_app")}class Keyed < Digesting; def perform(store:) = note('done', store.fetch(:id)); end"
    path = write("cron.yml", "Keyed: { every: 1s, queue: mail, keyword_argument: true, args: { store: { id: 7 } } }")
    worker = start_worker("-q", "none", setup:, cron_file: path).tap { eventually { queued("shop_mail").any? } }.tap(&:stop)
    from_worker = queued("shop_mail").size
    command("monitor", "--port", Ports.take.to_s, "--cron-file", path).tap { eventually { queued("shop_mail").size > from_worker } }.stop
    count = queued("shop_mail").size
    start_worker("-q", "shop_mail", setup:)
    expect([await_events("done", count).map { _1["id"] }.uniq, worker.log]).to match [[7], satisfy { !_1.include?("sidekiq-cron") }]
  end

  it "stops boot if sidekiq-scheduler runs the entry too" do
    stand_in = "module SidekiqScheduler; class Scheduler; def self.enabled = true; end; end; def Sidekiq.schedule = { 'Quick' => {} }"
    expect(failed_boot(setup: stand_in, cron_file: write("cron.yml", flat))).to include('sidekiq-scheduler also has the entry "Quick"')
  end
end
