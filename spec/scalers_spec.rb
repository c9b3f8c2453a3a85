# frozen_string_literal: true

# These call only what collects a scaler's figures. Nothing is reported to its vendor.
RSpec.describe "An autoscaler" do
  include WaitListProbes

  # Two threads are busy. 198 jobs wait for a turn, and 4 older ones of another queue for their rate.
  def fill_wait_lists
    push_raw(*(1..6).map { payload("TwoAnHour", _1, queue: "rated", enqueued_at: stamp(Time.now - 9000)) }, queue: "rated")
    (1..6).each { open_gate(_1) }
    worker("-c", 2, "-q", "rated", "-q", "default")
    await_events("done", 2)
    push_raw(*(11..210).map { payload("Fair", _1, _1 % 5, "gate", enqueued_at: stamp(Time.now - 600)) })
    await_events("start", 4)
    await_waiting(202)
  end

  def in_each_order(gem, code, path: "") = RealGems::ORDERS.map { script(code, oxide: false, setup: path + in_order(_1, "require '#{gem}'")) }

  it "like HireFire counts the jobs that are set aside, in either load order" do
    fill_wait_lists
    figures = in_each_order("hirefire-resource", <<~RUBY, path: stand_in_folder("hirefire-resource", "hire_fire_stand_in"))
      macros = HireFire::Macro::Sidekiq
      [[], [:default], [%w[default rated]], ["rated"]].map do |queues|
        # Its own script fails without a queue's name.
        sizes = [false, true].map { macros.job_queue_size(*queues, server: _1, skip_working: true) unless _1 && queues.empty? }
        [*sizes.compact.uniq, macros.job_queue_latency(*queues)]
      end
    RUBY
    late = be_between(600, 2000)
    expect(figures).to all match [[202, late], [198, late], [202, late], [4, 0]]
  end

  it "like Judoscale counts the jobs that are set aside, in either load order" do
    needs_gem("judoscale-sidekiq")
    fill_wait_lists
    code = "Judoscale::Sidekiq::MetricsCollector.new.collect.to_h { [[_1.identifier, _1.queue_name].join(' '), _1.value] }"
    expect(in_each_order("judoscale-sidekiq", code))
      .to all match("qd default" => 198, "qt default" => be_between(600_000, 2_000_000), "qd rated" => 4, "qt rated" => 0)
  end
end
