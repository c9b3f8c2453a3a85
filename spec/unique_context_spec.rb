# frozen_string_literal: true

RSpec.describe "The context of a unique job" do
  def prelude = <<~RUBY
    #{fixture("contexts")}
    def accepted = yield.then { _1.is_a?(ActiveJob::Base) ? _1.provider_job_id : _1 }.is_a?(String)
    def in_each(contexts, &) = contexts.map { |attributes| Current.set(attributes) { accepted(&) } }
  RUBY

  def client(code, **) = script(code, setup: prelude, **)

  { "Redis" => "", "tests" => 'require "sidekiq/testing"' }.each do |place, mode|
    it "tells tenants apart in #{place}, however they travel" do
      expect(client(<<~RUBY)).to all eq [true, true, false, true, false]
        #{mode}
        pushes = [-> { Invoice.perform_async(_1) }, -> { ActiveInvoice.perform_later(_1) }]
        ways = [->(name, &push) { Current.set(tenant: name, &push) }, Shop.method(:with),
                ->(name, &push) { I18n.with_locale(name ? :de : :en) { Time.use_zone({ "b" => "Tokyo" }[name] || "UTC", &push) } },
                ->(name, &push) { (Thread.current[:region] = name).then { push.call } }]
        cases = pushes.product(ways.first(2)) + [pushes.last].product(ways.last(2))
        cases.map.with_index { |(push, way), id| ["a", "b", "a", nil, nil].map { |name| way.call(name) { accepted { push.call(id) } } } } <<
          ["a", "b", "a", :billing, "billing"].map { |team| accepted { Invoice.set(team:).perform_async } }
      RUBY
    end
  end

  it "is empty for a job with only tracing fields, options and defaults, which has the lock's name of version 0.2.0" do
    client(<<~RUBY)
      traced = { "traceparent" => "00-1", "trace_propagation_headers" => { "sentry-trace" => "1" }, "sentry_user" => { "id" => 1 },
                 "newrelic" => {}, "x-datadog-trace-id" => "1", "tags" => ["a"], "retry" => 3, "locale" => "en" }
      Current.set(tenant: nil) { Invoice.set(traced).perform_async(7, { "b" => 1, "a" => 2 }) }
      ActiveInvoice.perform_later(7, a: 2) && nil
    RUBY
    expect(queued.map { _1["oxide_lock"][/\h+/] }).to eq %w[fccfb83d132a5ae3526cbc6499c58e61 9be8ec42de7c57a88e623f38811f5530]
  end

  it "says once that a request id defeats uniqueness, and nothing of a tenant" do
    process = start_script(<<~RUBY, setup: prelude)
      in_each(%w[a b c].map { { tenant: _1, request_id: _1 } }) { Invoice.perform_async(1) }
      Sidekiq.logger.warn("tenants are done")
      in_each(%w[secret-1 secret-2 secret-3].map { { tenant: "a", request_id: _1 } }) { Invoice.perform_async(2) }
    RUBY
    expect(finish(process)).to eq [true] * 3
    expect(process.log.lines.grep(/WARN/)).to match [/tenants are done/, /pushes of Invoice differ only in cattr.request_id, .* context_fields/]
    expect(process.log).not_to include "secret-"
  end

  it "is only the fields that the app or the class names" do
    process = start_script(<<~RUBY, setup: prelude, env: { "SIDEKIQ_OXIDE_CONTEXT_FIELDS" => "cattr.tenant,shop" })
      contexts = [%w[a 1], %w[a 2], %w[b 1]].map { { tenant: _1, request_id: _2 } }
      [nil, ["cattr"], ["cattr.request_id"], []].map.with_index { |names, id| in_each(contexts) { Invoice.set(context_fields: names).perform_async(id) } } <<
        (Invoice.set(context_fields: 5).perform_async rescue $!.message) << 2.times.map { |id| accepted { Invoice.set(tenant_id: id).perform_async } }
    RUBY
    expect(finish(process)).to match [[true, false, true], [true, true, true], [true, true, false], [true, false, false],
                                      /context_fields of Invoice is 5; it must be a list/, [true, false]]
    expect(process.log.lines.grep(/WARN/)).to match [/Invoice has tenant_id but none of context_fields/]
  end

  it "counts beside sidekiq_unique_context, unless that reads it" do
    expect(client(<<~RUBY)).to eq [[true, true, true, false], [true, false, true, false]]
      ByArgument = Class.new(Invoice) { def self.sidekiq_unique_context(job) = job["args"].first }
      ByTenant = Class.new(Invoice) { def self.sidekiq_unique_context(job) = job.fetch("cattr").to_s[/"[ab]"/] }
      contexts = [%w[a 1], %w[a 2], %w[b 1], %w[b 1]].map { { tenant: _1, request_id: _2 } }
      [ByArgument, ByTenant].map { |job_class| in_each(contexts) { job_class.perform_async(1, rand) } }
    RUBY
  end
end
