# frozen_string_literal: true

RSpec.describe "Time slices" do
  jobs = "require #{File.join(Sandbox::ROOT, "spec/fixtures/time_slice_jobs").inspect}"
  supported = Gem::Version.new(RUBY_VERSION) >= Gem::Version.new("3.3.1")

  define_method(:worker) { |*arguments, **settings| start_worker(*arguments, setup: jobs, time_slice: true, **settings) }

  it "are off on a Ruby that cannot do them safely, and boot says so", unless: supported do
    push("Quick")
    log = worker(metrics_port: port).log
    eventually { job_metric("jobs_success_total", "Quick") == 1 }
    expect([log, job_metric("job_gvl_wait_seconds_total", "Quick")]).to match [/is active: .*no time slices \(they need Ruby 3.3.1\+\)/, nil]
  end

  { "a lone worker" => {}, "a forked worker" => { max_memory: 1000 } }.each do |where, settings|
    it "are off by default in #{where}, which still counts the wait for the GVL", :linux do
      push("Stopping")
      process = launch(setup: jobs, metrics_port: port, **settings)
      pid = await_events("done").first["pid"]
      eventually { job_metric("jobs_success_total", "Stopping") == 1 }
      expect([process.log["slices"], timers(pid), ids]).to eq [nil, [], [10]]
      expect(job_metric("job_gvl_wait_seconds_total", "Stopping")).to supported ? be_positive : be_nil
    end
  end

  it "are named at boot, and their thread sleeps while the worker is idle", :linux, if: supported do
    process = worker(lease: 1)
    expect(process.log).to match(/is active: .*time slices \(1 ms\)/)
    eventually { timers(process.pid).one? }
    wake_ups = -> { File.read(File.join(timers(process.pid).first, "status"))[/^voluntary_ctxt_switches:\s+(\d+)/, 1] }
    eventually { wake_ups.call.then { |before| await_leases(1, lease: 1) && wake_ups.call == before } }
  end

  def timers(pid)
    Dir["/proc/#{pid}/task/*"].select do |task|
      File.read("#{task}/comm") == "oxide-slice\n"
    rescue Errno::ENOENT, Errno::ESRCH
      false
    end
  end

  # Ruby's own turns are made half a second or longer, which takes 3.4. So the order of events shows who got the GVL.
  context "where Ruby itself seldom switches threads", if: RUBY_VERSION >= "3.4" do
    let(:env) { { "RUBY_THREAD_TIMESLICE" => "1000" } }

    def run(job, *)
      worker(env:)
      push(job, *)
      await_events("done", 1, 60).first["id"]
    end

    { "on stock" => { oxide: false }, "with them turned off" => { time_slice: false } }.each do |where, settings|
      it "see a computing job hold up a querying one #{where}" do
        push("Querying", 1)
        push("Rendering", 0.5)
        worker(env:, **settings)
        expect(await_events("done", 2).map { _1["id"] }).to eq %w[rendering querying]
      end
    end

    it "let a querying job overtake three computing ones, and count each class's wait" do
      push("Querying", 3)
      3.times { push("Rendering", 10) }
      worker(env:, metrics_port: port)
      eventually(60) { job_metric("jobs_success_total", "Rendering") == 3 && job_metric("jobs_success_total", "Querying") == 1 }
      expect(ids).to eq %w[querying rendering rendering rendering]
      %w[Querying Rendering].each do |job|
        expect(job_metric("job_gvl_wait_seconds_total", job)).to be_between(0, job_metric("job_runtime_seconds_sum", job)).exclusive
      end
    end

    it "do not switch among threads that all compute" do
      # A switch for each slice would make 1,000. The worker's own threads wake about once a second, and cause a few.
      expect(run("AllComputing")).to be_between(1, 150)
    end

    it "let a computing job finish among threads that never stop asking for the GVL" do
      expect(run("Crowded")).to eq 8
    end

    it "let a worker full of endless jobs shut down, and return them" do
      process = worker("-c", 3, "-t", 1, env:)
      push_many("Endless", [1, 2, 3])
      await_events("start", 3)
      expect(process.stop).to be_success
      expect(queued_ids).to contain_exactly(1, 2, 3)
    end

    { "native threads" => "0", "M:N threads" => "1" }.each do |kind, switch|
      context "with #{kind}" do
        let(:env) { super().merge("RUBY_MN_THREADS" => switch) }

        it "serve a thread after each kind of wait" do
          # Ruby forgets which thread to interrupt when an M:N thread comes back from a blocking call.
          kinds = switch == "1" ? %w[queue sleep] : %w[queue sleep socket file]
          expect(run("WaitingEveryWay", *kinds)).to eq kinds
        end

        it "lose no raise, timeout, kill or signal" do
          expect(run("Interrupting", 100)).to eq("raised" => 100, "timed_out" => 20, "killed" => 20, "trapped" => 50)
        end

        it "go on after short-lived fibers and compaction" do
          expect(run("Compacting")).to be true
        end

        it "go on in a job that forks, and leave its children alone" do
          expect(run("Forking", 10)).to eq [[7] * 10, true]
        end

        it "go on beside another Ractor" do
          expect(run("BesideRactor")).to be true
        end
      end
    end
  end
end
