# frozen_string_literal: true

require "shellwords"
require "yaml"

RSpec.describe "The docs", :one_stack do
  # A line that ends in "# => value" must give that value.
  def claim = /^(.+?) +# => (.+)$/

  # A Ruby block without a claim is the app's own code, which every process loads.
  def app_of(page)
    code = page.code("ruby").grep_v(claim).join
    needs = { "manual_app" => //, "active_jobs" => /ActiveJob/, "manual_rails" => /Application(Job|Record)/ }
    [*needs.filter_map { |name, sign| fixture(name) if code.match?(sign) }, code].join
  end

  def calls_of(page)
    page.code("ruby").grep(claim).join.gsub(claim) do |line|
      "note('claim', #{line.inspect}, values: [(#{Regexp.last_match(1)}), (#{Regexp.last_match(2)})].map(&:inspect))"
    end
  end

  def schedules_of(page) = page.code("yaml").grep_v(/^containers:/)

  def succeed(child) = child.tap { expect(_1.wait(60)).to be_success, _1.log }.log

  # What the commands in the docs act on: an app, its cron entries, a running and a failed job, and a certificate request.
  def prepare_commands(page)
    FileUtils.mkdir_p(%w[bin config].map { File.join(dir, _1) })
    write("config/environment.rb", "require 'sidekiq/oxide'\n#{fixture("jobs")}#{app_of(page)}")
    File.chmod(0o755, write("bin/sidekiq-oxide", %(#!/bin/sh\nexec #{RbConfig.ruby} #{Sandbox::ROOT}/exe/sidekiq-oxide "$@"\n)))
    commands = page.code("sh", "console").join
    make_certificate_request if commands.include?("openssl")
    return unless commands.include?("sidekiq-oxide ")

    redis.call("ZADD", "dead", Time.now.to_f, payload("ChargeJob", error_class: "NoMethodError", error_message: "nil", failed_at: stamp))
    push("Gated", "order-1234")
    cron_file = schedules_of(page).first&.then { write("cron.yml", _1) }
    start_worker(setup: "#{app_of(page)}\nSidekiq::Oxide.cron.add('report-42', '@yearly', ReportJob)", cron_file:)
    await_events("start")
  end

  def make_certificate_request
    request = "openssl req -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes"
    shell("#{request} -x509 -subj /CN=ca -keyout ca.key -out ca.crt && #{request} -subj /CN=redis -keyout redis.key -out redis.csr")
  end

  def shell(line)
    path = [File.join(dir, "bin"), ENV.fetch("PATH"), Sandbox::EXTRAS].join(":")
    succeed(spawn_child("sh", "-ec", line, env: { "PATH" => path }, in: write("answers", "y\n")))
  end

  def run_command(line, page)
    case line
    # The checkout's own scripts are too slow to run here, and the demo and the benchmarks have their own checks.
    when %r{\A(?:\w+=\S+ )*((?:bin|\.ci)/\S+)} then expect(File.executable?(File.join(Sandbox::ROOT, Regexp.last_match(1)))).to be(true), line
    when /\A(.*)bundle exec sidekiq(?: (.*))?\z/ then run_sidekiq(*Regexp.last_match.captures.map { _1.to_s.shellsplit }, page)
    else shell(line.delete_prefix("bundle exec "))
    end
  end

  def run_sidekiq(variables, arguments, page)
    env = variables.to_h { _1.split("=", 2) }
    env.each_key { |name| env[name] = own(Collector.new).tap { _1.answer = 202 }.url if name.end_with?("_ENDPOINT") }
    booted = events("boot").size
    sidekiq = launch(*arguments, setup: app_of(page), env:)
    await_events("boot", booted + env.fetch("SIDEKIQ_OXIDE_PROCESSES", 1).to_i, 60)
    expect([sidekiq.stop.success?, sidekiq.log[/.*is not a setting.*|ERROR.*/]]).to eq [true, nil]
  end

  Manual.pages.each do |page|
    describe page.name do
      it "has links that resolve" do
        expect(page.relative_links.reject { page.resolves?(_1) }).to be_empty
      end

      # `text` is a sample of output or a sketch, and `mermaid` a diagram. Every other kind is run below.
      it "has only blocks of the known kinds" do
        expect(page.blocks.reject { %w[ruby yaml sh console promql rust text mermaid].include?(_1.language) }).to be_empty
        expect(page.prose).not_to match(/^ *(```|~~~)/)
      end

      if page.code("ruby").any?
        it "has Ruby that runs, and gives the values that it claims" do
          in_test_mode = page.name == "docs/testing.md"
          start_worker(setup: app_of(page), metrics_port: port) unless in_test_mode
          script("#{calls_of(page)}\nnil", setup: app_of(page), env: in_test_mode ? { "REDIS_URL" => "unix://#{dir}/no-redis" } : {})
          expect(events("claim").size).to eq page.code("ruby").join.scan("# =>").size
          expect(events("claim").reject { _1["values"].uniq.one? }).to be_empty
        end
      end

      if page.code("sh", "console").any?
        it "has commands that succeed, and print the headings that it shows" do
          prepare_commands(page)
          page.code("sh").join.gsub("\\\n", "").lines(chomp: true).grep_v(/\A(#|\z)/).each { run_command(_1, page) }
          page.code("console").join.split(/^\$ /).drop(1).map { _1.lines(chomp: true) }.each do |line, *output|
            expect(shell(line).squeeze(" ")).to include("", *output.grep_v(/\d/).map { _1.squeeze(" ") })
          end
        end
      end

      page.code("yaml").each do |yaml|
        if (container = YAML.safe_load(yaml, permitted_classes: [Symbol]).dig("containers", 0))
          it "has a container whose settings are valid, and whose probes answer" do
            expect(succeed(command("check", "--strict", env: container["env"].to_h { _1.values_at("name", "value") }))).not_to include "ignored"
            start_worker(metrics_port: port)
            container.select { |key, _| key.end_with?("Probe") }.each_value { |probe| eventually { get(probe.dig("httpGet", "path")).code == "200" } }
          end
        else
          it("has a schedule that loads") { succeed(command("check", "--cron-file", write("cron.yml", yaml))) }
        end
      end

      if page.code("promql").any?
        it "has queries that parse, of metrics that exist" do
          queries = page.code("promql").join.lines(chomp: true).grep_v(/\A(#|\z)/)
          rules = queries.each_with_index.map { |expr, index| { record: "query#{index}", expr: } }
          succeed(spawn_child(program("promtool"), "check", "rules", write("rules.yml", JSON.generate(groups: [{ name: "docs", rules: }]))))
          names = queries.join(" ").scan(/sidekiq_\w+/).map { "`#{_1.sub(/_(sum|count|bucket)\z/, "")}`" }
          expect(Manual::Page.new("docs/metrics.md").text).to include(*names)
        end
      end

      page.code("rust").each do |rust|
        it "has Rust that is one of the crate's doctests" do
          comments = Dir["#{Sandbox::ROOT}/src/**/*.rs"].flat_map { File.readlines(_1, encoding: "UTF-8") }.grep(%r{\A///}).join.gsub(%r{^/// ?}, "")
          expect(comments.include?("#{rust}```")).to be true
        end
      end
    end
  end
end
