# frozen_string_literal: true

RSpec.describe "A key block" do
  include WaitListProbes

  let(:app) { "#{fixture("contexts")}[Audit, Shop::Switch].each { config.server_middleware.add(_1) }\n" }

  def contexts(kind) = events(kind).group_by { _1["id"] }.transform_values { |seen| seen.map { _1["context"] }.uniq }

  def await_start_of(*expected) = eventually { ids("start").sort == expected }

  describe "sees its job's Current, locale, zone and Active Job's fields, and no other job's" do
    let(:pushes) { <<~RUBY }
      ["a", "b", nil, "a"].each.with_index(1) { |tenant, id| Current.set(tenant:) { OneATenant.perform_async(id) } }
      [-> { Current.set(tenant: "a", &_1) }, -> { I18n.with_locale(:de, &_1) }, -> { Time.use_zone("Tokyo", &_1) }, :call.to_proc]
        .each.with_index(5) { |context, id| context.call(proc { ActiveOneATenant.perform_later(id) }) }
      Thread.new { (Thread.current[:region] = "eu") && ActiveOneARegion.perform_later(9) }.join
      ActiveOneATenant.perform_later(10) && nil
    RUBY
    let(:expected) do
      ["a   en UTC", "b   en UTC", "   en UTC", "a   en UTC", "a   en UTC", "   de UTC", "   en Tokyo", "   en UTC", "  eu en UTC", "   en UTC"]
        .each.with_index(1).to_h { |context, id| [id, [context]] }
    end

    it "on a worker" do
      script(pushes, setup: fixture("contexts"))
      worker("-c", 10, setup: fixture("contexts"))
      await_waiting(2)
      await_start_of(1, 2, 3, 5, 6, 7, 8, 9)
      expect(contexts("key")).to eq expected
    end

    it "in tests, whatever the test's own context is" do
      open_gate
      left = script(<<~RUBY, setup: "require 'sidekiq/testing'\n#{fixture("contexts")}")
        #{pushes}
        Current.tenant = "the test's"
        Time.zone = "Berlin"
        jobs = Sidekiq::Job.jobs
        jobs.each { |job| Object.const_get(job["class"]).process_job(job) && Thread.current[:region] = nil }
        [Current.tenant, Time.zone.name]
      RUBY
      expect([contexts("key"), left]).to eq [expected, ["the test's", "Berlin"]]
    end
  end

  describe "that needs the app's own middleware" do
    def push_for_shops(job_class, shops) = push_raw(*shops.each.with_index(1).map { |shop, id| payload(job_class, id, shop:) })

    { "OneATenant" => "finds nothing", "OneAShop" => "raises" }.each do |job_class, without|
      it "has it, though it #{without} without, and other middleware runs once for each job" do
        push_for_shops(job_class, %w[a a a b b c])
        worker("-c", 6, setup: app)
        eventually { events("start").size == 3 && jobs_in_wait_lists == 3 }
        push(job_class, 7, shop: "d")
        push(job_class, 8, shop: "a")
        eventually { events("start").size == 4 && jobs_in_wait_lists == 4 }
        expect(events("start").map { _1["context"].split.first }).to match_array %w[a b c d]
        open_gate
        await_events("done", 8)
        expect([ids("audit").tally.values, entries("retry"), redis.call("GET", "stat:failed").to_i]).to eq [[1] * 8, [], 0]
      end
    end

    it "takes no job for done, and pushes none, where that middleware does so for a real job" do
      setup = <<~RUBY
        #{fixture("contexts")}
        class Guarded
          def call(_instance, job, _queue, &)
            return Quick.perform_in(600, job["jid"]) if job["shop"] == "closed"
            return if job["shop"] == "once" && !Sidekiq.redis { _1.call("SET", job["jid"], 1, "NX") }

            Shop.with(job["shop"], &)
            note("audit", job["args"].first)
          end
        end
        config.server_middleware.add(Guarded)
      RUBY
      push_for_shops("OneAShop", %w[a a a])
      worker("-c", 6, setup:)
      eventually { events("start").one? && jobs_in_wait_lists == 2 }
      %w[closed once].each.with_index(4) { |shop, id| push("OneAShop", id, shop:) }
      eventually { ids("start").include?(5) && entries("schedule").any? }
      open_gate
      eventually { ids("audit").uniq.size == 4 }
      expect([ids("done").sort, ids("audit").sort, entries("schedule").size, entries("retry")]).to eq [[1, 2, 3, 5], [1, 2, 3, 5], 1, []]
    end

    it "gives the tenants of a backlog their turns" do
      push_for_shops("ShopsInTurn", (%w[flood] * 60) + %w[quiet])
      # Turns go by thread time, so a job must cost far more than sorting one again does.
      worker("-c", 1, setup: "#{app}class ShopsInTurn; def perform(id) = sleep(0.04) && super; end")
      expect(await_events("done", 61).map { _1["id"] }.index(61)).to be < 30
    end

    it "sends the job that shows it back to wait, if another process has its slot" do
      push_for_shops("OneAShop", %w[a])
      first = worker("-c", 1, setup: app, lease: 30)
      await_start_of(1)
      first.signal("TSTP")
      first.await(/no longer accepting/)
      worker("-c", 1, setup: app)
      push("OneAShop", 2, shop: "a", rerun: false)
      eventually { own_keys.grep(%r{:wait-list:.*OneAShop/0/A@}).any? }
      expect(ids("start")).to eq [1]
      open_gate
      await_events("done", 2)
      expect(entries("retry") + entries("dead")).to be_empty
    end

    it "has it in tests, and has what a class's sidekiq_around_key sets" do
      open_gate
      script(<<~RUBY, setup: "require 'sidekiq/testing'\n#{fixture("contexts")}")
        Sidekiq::Testing.inline! { Shop.with("inline") { OneATenant.perform_async(1) } }
        def ActiveOneATenant.sidekiq_around_key(job, &) = Shop.with(job["queue"], &)
        Sidekiq::Testing.inline! { ActiveOneATenant.perform_later(2) }
        Sidekiq::Testing.server_middleware { _1.add(Shop::Switch) }
        Shop.with("drained") { OneATenant.perform_async(3) }
        OneATenant.drain
      RUBY
      expect(events("key").map { _1["context"].split.first }).to eq %w[inline default drained]
    end
  end

  it "sees acts_as_tenant's tenant, for a cron entry's job too, and each tenant has its own lock and slot" do
    needs_gem("acts_as_tenant")
    setup = <<~RUBY
      #{fixture("limited_jobs")}
      %w[active_record global_id acts_as_tenant acts_as_tenant/sidekiq].each { require _1 }
      ActiveRecord::Base.establish_connection(adapter: "sqlite3", database: "db", pool: 20)
      ActiveRecord::Base.include(GlobalID::Identification)
      GlobalID.app = "spec"
      ActsAsTenant.configure { _1.require_tenant = true }
      class Account < ActiveRecord::Base; end
      class Folder < ActiveRecord::Base; acts_as_tenant :account; end
      class Plain < Held; end
      class Active < ActiveJob::Base; def perform(id) = Held.new.perform(id); end
      [Plain, Active].each { _1.sidekiq_options(unique_for: 600) && _1.sidekiq_limit(concurrency: 1, key: ->(*) { Folder.first.id }) }
    RUBY
    script(<<~RUBY, setup:)
      ActiveRecord::Schema.define { create_table(:accounts); create_table(:folders) { _1.integer :account_id } }
      accounts = Array.new(3) { Account.create!.tap { |account| ActsAsTenant.with_tenant(account) { Folder.create! } } }
      accounts.first(2).product([1, 1, 2]) { |account, id| ActsAsTenant.with_tenant(account) { [Plain.perform_async(id), Active.perform_later(id)] } }
      Sidekiq::Oxide.cron.add("plain", "@every 1s", Plain, args: [3], context: { acts_as_tenant: { class: Account, id: 3 } })
      Sidekiq::Oxide.cron.add("active", "@every 1s", Active, args: [3], context: { current_tenant: "gid://spec/Account/3" })
    RUBY
    worker("-c", 10, setup: "#{setup}Sidekiq::Oxide.cron.poll!")
    await_start_of(1, 1, 1, 1, 3, 3)
    await_waiting(4)
    expect(job_errors).to be_empty
  end

  it "may take no arguments" do
    setup = <<~RUBY
      #{fixture("contexts")}
      class Bare < Quick; include Seeing; end
      class ActiveBare < ActiveJob::Base; include Seeing; end
      [Bare, ActiveBare].each { _1.sidekiq_limit(concurrency: 1, key: -> { Current.tenant }) && _1.sidekiq_fair(key: -> { Current.tenant }) }
    RUBY
    script("%w[a a b].each.with_index(1) { |tenant, id| Current.set(tenant:) { [Bare.perform_async(id), ActiveBare.perform_later(id)] } }", setup:)
    worker("-c", 6, setup:)
    await_start_of(1, 1, 3, 3)
    await_waiting(2)
  end

  it "says once that a key is nil where an around_perform may hold the tenant" do
    setup = <<~RUBY
      #{fixture("contexts")}
      class Late < ActiveJob::Base
        include Regional
        sidekiq_limit concurrency: 1, key: -> { Shop.current }
        def perform = note("done")
      end
    RUBY
    script("Thread.current[:region] = 'eu'; 2.times { Late.perform_later }", setup:)
    process = worker(setup:)
    await_events("done", 2)
    expect(process.log.scan(/a key of a Late is nil.*sidekiq_around_key/).size).to eq 1
  end

  it "that lacks its record shares no slot with other such jobs" do
    setup = <<~RUBY
      #{fixture("tenant_jobs")}
      def Document.find(_id) = raise(Document::NotFound)
      class Hourly < TenantJob; sidekiq_limit rate: 1, per: 3600, key: ->(document) { document.id }; end
    RUBY
    script("3.times { Hourly.perform_later(Document.new(_1.to_s)) }", setup:)
    worker(setup:)
    expect(await_events("discarded", 3).size).to eq 3
  end

  it "that changes by itself between two middleware makes neither run twice" do
    setup = <<~RUBY
      #{app}
      config.server_middleware.add(Class.new { def call(*) = ($committed = true) && note("commit") && yield })
      class Committing < Quick; sidekiq_limit concurrency: 5, key: ->(_) { $committed }; end
    RUBY
    worker(setup:)
    (1..3).each { |id| push("Committing", id, shop: id) && await_events("done", id) }
    expect(events("commit").size).to eq 3
  end

  it "of a class that is loaded on demand makes its jobs wait, and none count as failed" do
    write("lazy.rb", "class Lazy < Held; sidekiq_limit concurrency: 1, key: ->(_) { Shop.current }; end")
    push_raw(*(1..4).map { payload("Lazy", _1, shop: "a") })
    process = start_worker(setup: "#{app}class Held < Gated; end\nautoload :Lazy, './lazy.rb'")
    await_waiting(3)
    open_gate
    await_events("done", 4)
    process.stop
    expect([most_at_once, ids("audit").size, redis.call("GET", "stat:failed").to_i]).to eq [1, 4, 0]
  end

  it "whose key is random makes no middleware run twice" do
    push_raw(*Array.new(40) { payload("Scattered", _1, shop: _1) })
    worker(setup: "#{app}class Scattered < Quick; sidekiq_limit concurrency: 50, key: ->(_) { rand(3) }; end")
    await_events("done", 40)
    expect(ids("audit").size).to eq 40
  end

  it "that hangs on its job's thread is stopped by max_runtime, a cancellation or its own bound" do
    setup = <<~RUBY
      require "sidekiq/oxide/limits/classifier"
      Sidekiq::Oxide.const_get(:Limits)::SlotCheck.then { _1.send(:remove_const, :LONGEST_KEY_BLOCK) && _1.const_set(:LONGEST_KEY_BLOCK, 4) }
      class Hanging < Quick
        sidekiq_fair key: ->(id) { Thread.current.name.include?("classifier") ? raise : note("key", id) && sleep }
      end
    RUBY
    jids = [push("Hanging", 1, max_runtime: 0.2), push("Hanging", 2), push("Hanging", 3)]
    # It boots first, since the cancellation must come within the bound.
    start_script("warn 'ready'; await_gate; Sidekiq::Oxide.cancel(#{jids[1].inspect})").await("ready")
    process = worker("-c", 3, setup:)
    await_events("key", 3)
    open_gate
    process.await(/the job was cancelled/)
    failures = eventually { entries("retry").then { _1 if _1.size == 2 } }.to_h { [_1["args"].first, _1["error_message"]] }
    expect(failures).to match(1 => /max_runtime of 0.2 s/, 3 => /a key block ran for longer than 4 s/)
    eventually { own_keys.grep(/:holds:|:wait-/).empty? }
  end

  it "of an encrypted job gives a salted digest, which its limit's other classes share and which outlasts its key" do
    setup = <<~RUBY
      class OneACard < Held; sidekiq_limit concurrency: 1, key: ->(_id, card) { card }; sidekiq_fair key: ->(_id, card) { card }; end
      class SecretCard < OneACard; sidekiq_options encrypt: true; end
    RUBY
    keys = ->(*versions) { { "SIDEKIQ_OXIDE_ENCRYPTION_KEYS" => versions.map { "#{_1}:#{_1.to_s * 64}" }.join(",") } }
    [[1], [1, 2], [2]].each.with_index(1) do |versions, id|
      script("SecretCard.perform_async(#{id}, '4111111111111111')", setup: fixture("limited_jobs") + setup, env: keys[*versions])
      process = worker("-c", 2, setup:, env: keys[*versions], lease: id == 1 ? 30 : 1)
      id == 1 ? await_start_of(1) : await_waiting(id - 1)
      push("OneACard", 4, "4111111111111111") && await_waiting(3) if id == 3
      process.signal("TSTP")
      process.await(/no longer accepting/)
    end
    expect(own_keys.grep(/:wait-list:/)).to match [%r{:#\h{32}\|OneACard/0/#\h{32}@}]
    expect(own_keys.join).not_to include "4111", Digest::SHA256.hexdigest("4111111111111111")[0, 32]
  end
end
