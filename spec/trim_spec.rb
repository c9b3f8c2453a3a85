# frozen_string_literal: true

RSpec.describe "trim_memory", :linux do
  # Every sixteenth string is kept, so that what is freed does not lie at the top of a heap, where glibc would return it.
  let(:setup) { <<~RUBY }
    class Peak
      include Sidekiq::Job

      def perform
        strings = Array.new(4000) { "x" * 32_000 }
        $kept = strings.each_slice(16).map(&:shift)
        note("peak", File.read("/proc/self/status")[/VmRSS:\\s+(\\d+)/, 1].to_i / 1024)
        strings.each { |string| string.clear unless $kept.any? { _1.equal?(string) } }
      end
    end
  RUBY

  def megabytes(worker) = File.read("/proc/#{worker.pid}/status")[/VmRSS:\s+(\d+)/, 1].to_i / 1024

  def trims?(worker) = worker.log[/is active.*/].include?("memory trimming")

  before { skip "this C library is not glibc" unless RUBY_PLATFORM.match?(/linux(-gnu)?\z/) }

  it "gives back what a job has freed" do
    worker = start_worker(setup:)
    push("Peak")
    peak = await_events("peak").first["id"]
    # After a trim that came too early, the next can be half a minute away.
    eventually(60) { megabytes(worker) < peak - 80 }
    expect(trims?(worker)).to be true
  end

  it "leaves alone a worker whose user has turned it off, or has told glibc when to trim" do
    workers = [start_worker(trim_memory: false), start_worker(env: { "MALLOC_TRIM_THRESHOLD_" => "1000000" })]
    expect(workers.map { trims?(_1) }).to eq [false, false]
  end

  it "does not grow a supervisor whose user has glibc map small blocks one by one" do
    supervisor = launch(processes: 2, env: { "MALLOC_MMAP_THRESHOLD_" => "16384" })
    supervisor.await("Forking 2 workers")
    expect(megabytes(supervisor)).to be < 200
  end

  it "leaves another allocator alone" do
    library = Dir["/usr/lib/*/libjemalloc.so.2", File.join(RbConfig::CONFIG["libdir"], "libjemalloc.so.2")].first || skip("jemalloc is not installed")
    expect(trims?(start_worker(env: { "LD_PRELOAD" => library }))).to be false
  end
end
