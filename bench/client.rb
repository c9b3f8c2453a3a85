# frozen_string_literal: true

require_relative "throughput"

# What a push costs with the gem loaded.
class Client < Suite
  PUSHES = { "perform_async" => [10_000, "count.times { Noop.perform_async(_1) }"],
             "perform_bulk" => [100_000, "Noop.perform_bulk(Array.new(count) { [_1] })"] }.freeze

  def pushing
    PUSHES.to_a.product([false, true]) do |(name, (count, code)), traced|
      sides = pairs { |oxide| microseconds_a_job(count, code, oxide:, env: traced ? own(Throughput::Sink.new).env : {}) }
      compare("#{name}, tracing #{traced ? "on" : "off"}", "us a job", *sides)
    end
  end

  def reliable_push
    count, code = PUSHES.fetch("perform_async")
    { "in memory" => "true", "on disk" => "unsent" }.each do |medium, setting|
      sides = pairs { |on| microseconds_a_job(count, code, env: { "SIDEKIQ_OXIDE_RELIABLE_PUSH" => on ? setting : "off" }) }
      compare("perform_async, Redis well, reliable_push #{medium}", "us a job", *sides, baseline: "off")
    end
  end

  def debounce
    count, plain = PUSHES.fetch("perform_async")
    { "to one of 100 keys" => "_1 % 100", "each to a new key" => "count + _1" }.each do |keys, argument|
      debounced = "Noop.sidekiq_options(debounce: 60); count.times { Noop.perform_async(#{argument}) }"
      sides = pairs { |on| microseconds_a_job(count, on ? debounced : plain, env: {}) }
      compare("A debounced perform_async, #{keys}", "us a job", *sides, baseline: "plain")
    end
  end

  private

  def microseconds_a_job(count, code, env:, oxide: true)
    script(<<~RUBY, oxide:, setup: APP, env: { "RUBY_YJIT_ENABLE" => "1", **env })
      [#{count / 4}, #{count}].map { |count| began = realtime; #{code}; (realtime - began) * 1e6 / count }.last
    RUBY
  end
end
