# frozen_string_literal: true

RSpec.describe "A cron entry" do
  let(:app) { <<~RUBY }
    #{fixture("contexts")}
    config.server_middleware.add(Shop::Switch)
    # Regional would leave its region to whichever job the thread runs next.
    module Telling; def perform(id) = note("done", id, context: seen_context.squish).then { Thread.current[:region] = nil }; end
    class Plain < Invoice; include Telling; end
    class Active < ActiveInvoice; include Telling; end
  RUBY

  it "gives its job its context, whether it is in a file, registered or added" do
    file = write("cron.yml", <<~YAML)
      one: { cron: "@every 1s", class: Plain, args: [filed], context: { cattr: { tenant: a }, shop: s } }
      two: { cron: "@every 1s", class: Active, args: [active], context: { cattr: { tenant: b }, region: eu, locale: de, timezone: Tokyo } }
    YAML
    script('%w[c d].each { Sidekiq::Oxide.cron.add(_1, "@every 1s", Plain, args: ["added"], context: { shop: _1 }) }', setup: app)
    start_worker("-c", 1, setup: "#{app}Sidekiq::Oxide.cron.register('@every 1s', Active, args: ['registered'], context: { shop: 'e' })", cron_file: file)
    seen = eventually { events("done").map { _1.values_at("id", "context") }.uniq.then { _1 if _1.size >= 5 } }
    expect(seen).to contain_exactly(["filed", "a s en UTC"], ["active", "b eu de Tokyo"], ["added", "c en UTC"],
                                    ["added", "d en UTC"], ["registered", "e en UTC"])
  end

  it "has its context in place while an Active Job is enqueued, and not after" do
    file = write("cron.yml", <<~YAML)
      one: { cron: "@every 1s", class: Routed, args: [one], context: { cattr: { tenant: a }, region: eu, locale: de } }
      two: { cron: "@every 1s", class: Routed, args: [two] }
    YAML
    start_worker("-q", "a", "-q", "none", cron_file: file, setup: <<~RUBY)
      #{app}
      class Routed < Active
        queue_as { Current.tenant || "none" }
        before_enqueue { note("enqueue", arguments.first, context: seen_context.squish) }
      end
    RUBY
    eventually { ids.tally.values_at("one", "two").all? { _1.to_i >= 2 } }
    expect(events("enqueue").map { _1.values_at("id", "context") }.uniq).to contain_exactly(["one", "a eu de UTC"], ["two", "en UTC"])
  end

  it "has the same lock from a monitor, a worker and the app" do
    expect(script(<<~RUBY, setup: app)).to eq [[true, false, false]] * 2
      require "sidekiq/oxide/cron/schedule"
      [Plain, Active].map do |job_class|
        fields = { cron: "@daily", class: job_class.name, queue: "default", args: [1], context: { cattr: { tenant: "a" } } }
        monitors, workers = [false, true].map { Sidekiq::Oxide.const_get(:Cron)::Entry.new(fields, "x", sees_classes: _1).job }
        registered = JSON.parse(JSON.generate(workers.registration))
        Object.send(:remove_const, job_class.name)
        first = monitors.push(registered)
        Object.const_set(job_class.name, job_class)
        [first, workers.push, Current.set(tenant: "a") { job_class == Plain ? Plain.perform_async(1) : Active.perform_later(1).then { _1 && _1.provider_job_id } }]
          .map { _1.is_a?(String) }
      end
    RUBY
  end

  it "refuses a context that is no hash, or that holds an option" do
    messages = script('["acme", { retry: 1 }, { job_id: 1 }].map { Sidekiq::Oxide.cron.add("x", "@daily", Quick, context: _1) rescue $!.message }')
    expect(messages).to all match(/context is .*; it must be a hash of the fields that carry a tenant/)
  end

  describe "with acts_as_tenant" do
    let(:app) { <<~RUBY }
      #{super()}
      require "sidekiq/oxide/cron/schedule"
      module ActsAsTenant; module ActiveJobExtensions; end; module Sidekiq; end; end
      Account = Struct.new(:id) { def to_global_id = "gid://spec/Account/\#{id}" }
    RUBY

    it "refuses a tenant that the gem would not find" do
      plain, active = script(<<~RUBY, setup: app)
        contexts = [{ acts_as_tenant: { class: Account, id: 7 } }, { current_tenant: "gid://spec/Account/7" },
                    { acts_as_tenant: Account.new(7) }, { current_tenant: Account.new(7) }, { acts_as_tenant: 7 }]
        [Plain, Active].map { |job| contexts.map { |context| Sidekiq::Oxide.cron.add("x", "@daily", job, context:) rescue $!.message } }
      RUBY
      expect(plain).to match [true, *[/would find no tenant.*needs \{ acts_as_tenant: \{ class/] * 4]
      expect(active.delete_at(1)).to be true
      expect(active).to all match(/would find no tenant.*needs \{ current_tenant: "gid/)
    end

    it "gives an Active Job the lock of the app's own push, which names its tenant twice" do
      expect(script(<<~RUBY, setup: app)).to eq [true, false, true, true]
        Active.prepend(Module.new { def serialize = super.merge("current_tenant" => $tenant) })
        stamp = Class.new { def call(_, job, *) = (job["acts_as_tenant"] = { "class" => "Account", "id" => $id } if $id).then { yield } }
        Sidekiq.default_configuration.client_middleware.add(stamp)
        fields = { cron: "@daily", class: "Active", args: [1], context: { current_tenant: "gid://spec/Account/7" } }
        first = Sidekiq::Oxide.const_get(:Cron)::Entry.new(fields, "x", sees_classes: true).job.push
        later = [[7, 7], [8, 8], [7, 9]].map do |in_data, in_payload|
          $tenant, $id = "gid://spec/Account/\#{in_data}", in_payload
          Active.perform_later(1)
        end
        [first, *later].map { !!_1 }
      RUBY
    end
  end

  it "in sidekiq-scheduler's format gives an Active Job its Symbols, by name too" do
    file = write("cron.yml", <<~YAML)
      list: { every: 1s, class: Mails, args: [":text", !ruby/symbol daily, { period: [!ruby/symbol weekly] }] }
      lone:
        every: 1s
        class: Mails
        args: :hourly
      keywords: { every: 1s, class: Mails, args: { period: !ruby/symbol yearly }, keyword_argument: true }
      plain: { every: 1s, class: Quick, args: [!ruby/symbol daily] }
    YAML
    setup = <<~RUBY
      #{fixture("active_jobs")}
      class Mails < ActiveJob::Base; def perform(*args, **options) = note("done", (args + options.values).inspect.delete(" ")); end
    RUBY
    script(<<~RUBY)
      require "sidekiq/oxide/cron/schedule"
      file = #{write("named.yml", "named: { every: 1s, class: Mails, args: [!ruby/symbol named], active_job: true, queue: default }").inspect}
      Sidekiq::Oxide.const_get(:Cron)::ScheduleFile.new(file, sees_classes: false).entries.first.job.push
    RUBY
    start_worker(setup:, cron_file: file)
    expect(eventually { ids.uniq.then { _1 if _1.size >= 5 } })
      .to contain_exactly('[":text",:daily,{"period"=>[:weekly]}]', "[:hourly]", "[:yearly]", "daily", "[:named]")
  end
end
