# frozen_string_literal: true

RSpec.describe "A Rails app" do
  let(:app) { File.join(Sandbox::ROOT, "examples/rails_app") }
  let(:environment) { "require #{File.join(app, "config/environment").inspect}" }

  def rails_worker(env = {})
    spawn_child(RbConfig.ruby, Sandbox::SIDEKIQ, "-r", app, "-C", File.join(app, "config/sidekiq.yml"), env:)
      .tap { |worker| worker.await("is active") }
  end

  def rails_script(code) = finish(spawn_child(RbConfig.ruby, "-e", "#{environment}\nFile.write(\"result-\#{$$}\", JSON.generate([(#{code})]))"))

  it "runs Sidekiq jobs and Active Jobs, labelled with their own class" do
    rails_worker("SIDEKIQ_OXIDE_METRICS_PORT" => port.to_s)
    expect(rails_script("Sidekiq::Oxide::JobWaiter.track { ChargeJob.perform_async(1); ReceiptJob.perform_later(2) }.result(30).succeeded.size")).to eq 2
    eventually { job_metric("jobs_success_total", "ReceiptJob", "mail") == 2 }
    expect(redis.call("SMEMBERS", "shop:receipts")).to contain_exactly("1", "2")
  end

  it "starts no thread and opens no connection outside a worker", :linux do
    connections = -> { redis.info("stats")["total_connections_received"].to_i }
    before = connections.call
    names = rails_script('Dir["/proc/self/task/*/comm"].map { File.read(_1) } + Thread.list.map(&:name)')
    expect(names.grep(/oxide|r2d2/)).to be_empty
    expect(connections.call).to eq before
  end

  it "logs arguments on the start line, filtered and shortened, with log_args" do
    worker = rails_worker("SIDEKIQ_OXIDE_LOG_ARGS" => "true")
    rails_script('ReceiptJob.perform_later("two\nlines", card_number: "4242-secret", note: "x" * 5000) && 1')
    worker.await(/ReceiptJob.*done$/)
    lines = worker.log.lines.grep(/args=/)
    expect(lines).to match [/args=\["two\\nlines", \{"card_number" ?=> ?"\[FILTERED\]", .*x\.\.\.(: | INFO: )start$/]
    expect(lines.first.size).to be < 500
  end

  it "stops boot in a web process too, on a wrong setting" do
    console = spawn_child(RbConfig.ruby, "-e", environment, env: { "SIDEKIQ_OXIDE_LEASE" => "soon" })
    expect(console.wait).not_to be_success
    expect(console.log).to include 'SIDEKIQ_OXIDE_LEASE is "soon"'
  end
end
