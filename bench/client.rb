# frozen_string_literal: true

require_relative "throughput"

# What a push costs with the gem loaded.
class Client < Suite
  PUSHES = { "perform_async" => [10_000, "count.times { Noop.perform_async(_1) }"],
             "perform_bulk" => [100_000, "Noop.perform_bulk(Array.new(count) { [_1] })"] }.freeze

  def pushing
    PUSHES.to_a.product([false, true]) do |(name, (count, code)), traced|
      sides = pairs do |oxide|
        script(<<~RUBY, oxide:, setup: APP, env: { "RUBY_YJIT_ENABLE" => "1", **(traced ? own(Throughput::Sink.new).env : {}) })
          [#{count / 4}, #{count}].map { |count| began = realtime; #{code}; (realtime - began) * 1e6 / count }.last
        RUBY
      end
      compare("#{name}, tracing #{traced ? "on" : "off"}", "us a job", *sides)
    end
  end
end
