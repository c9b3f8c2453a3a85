# frozen_string_literal: true

require "io/console"
require "pty"

RSpec.describe "Logs" do
  let(:chatty) { "class Chatty < Quick; def perform(count) = (count.times { logger.info(format('line %d', _1)) }; super); end" }
  let(:impatient) { "require #{File.join(Sandbox::ROOT, "spec/fixtures/impatient_job").inspect}" }
  let(:varying) { /\d{4}-\d\d-\d\dT[\d:.]+Z|(?<=pid=|pid":)\d+|(?<=tid=|tid":")\w+|(?<=elapsed=|elapsed":)\d+\.\d{1,3}\b/ }

  def job_lines(log) = log.lines.grep(/jid|class/).grep_v(/\.rb:/).map { _1.gsub(varying, "_") }

  %w[Pretty WithoutTimestamp JSON].each do |formatter|
    it "read as on stock with the #{formatter} formatter" do
      jobs = [payload("Chatty", 2, tags: %w[a b]), payload("Failing", bid: "é"), payload("Quick", wrapped: "Mailer", display_class: "Shown"),
              payload("Chatty", 1, log_level: "warn"), payload("Quick", jid: nil), payload("Noting")]
      stock, ours = [false, true].map do |oxide|
        push_raw(*jobs)
        worker = start_worker("-c", 1, oxide:, setup: <<~RUBY)
          #{chatty}
          class Noting < Quick; def perform = (Sidekiq::Context.add(:last, [1, :two]); logger.warn(RuntimeError.new("odd"))); end
          config.logger.formatter = Sidekiq::Logger::Formatters::#{formatter}.new
        RUBY
        worker.await(/last.*done|done.*last/)
        job_lines(worker.tap(&:kill).log)
      end
      expect(ours).to eq stock
      expect(ours.size).to be >= 13
    end
  end

  it "have an ordinary line, and a warning in a flood, out before the call returns" do
    %w[info warn].each do |level|
      worker = start_worker(setup: <<~RUBY)
        class Dying < Quick
          def perform = (#{level == "warn" ? 5000 : 0}.times { logger.info("flood") }; logger.#{level}("last words"); Process.kill("KILL", Process.pid))
        end
      RUBY
      push("Dying")
      worker.wait
      expect(worker.log.lines.last).to include "last words"
    end
  end

  # A terminal stands for a pipe on an older kernel too, where no write is sure not to block.
  { "a pipe" => -> { IO.pipe }, "a terminal" => -> { PTY.open.tap { _1.last.raw! } } }.each do |kind, open|
    context "on #{kind}" do
      let(:ends) { open.call }
      let!(:worker) { start_worker(spawn: { out: ends.last }, setup: "#{chatty}\n#{impatient}").tap { ends.last.close } }

      def read_to_the_end
        text = +""
        loop { text << ends.first.readpartial(65_536) }
      rescue EOFError, Errno::EIO
        text
      end

      it "wait for a slow reader without holding the GVL, and lose nothing" do
        push("Chatty", 20_000)
        push("Gated", 1, log_level: "warn")
        await_events("start")
        open_gate
        expect(await_events("done").map { _1["id"] }).to eq [1]

        reader = Thread.new { read_to_the_end }
        await_events("done", 2)
        worker.stop
        expect(reader.value.scan(/line (\d+)$/).flatten.map(&:to_i)).to eq (0...20_000).to_a
        expect(reader.value).to end_with "Bye!\n"
      end

      it "let a blocked write be interrupted" do
        push("Impatient")
        await_events("interrupted")
      end

      it "go on as stock does when the reader has gone" do
        ends.first.close
        push_many("Quick", 1..200)
        await_events("done", 200)
        expect(worker.log).to match(%r{log writing failed. (Broken pipe|Input/output error)})
      end
    end
  end

  # This socket polls as writable with less room than a line needs, as a pipe does when another process writes first.
  it "do not hold the GVL in a write that blocks although there was room" do
    reader, writer = UNIXSocket.pair
    writer.setsockopt(:SOCKET, :SNDBUF, 1)
    draining = Thread.new { reader.each_line.find { _1.match?(/class=Quick.*done/) } }
    start_worker(spawn: { out: writer }, setup: impatient)
    push("Quick")
    eventually { !draining.alive? }
    push("Impatient")
    await_events("interrupted")
  end

  it "leave any other logger alone" do
    push("Probe")
    start_worker(setup: <<~RUBY)
      config.logger = Logger.new($stdout)
      class Probe < Quick; def perform = super([logger, logger.instance_variable_get(:@logdev)].flat_map { _1.singleton_class.ancestors }.to_s); end
    RUBY
    expect(await_events("done").first["id"]).not_to include "Oxide"
  end

  it "name a plugin's job logger that keeps log_args from working" do
    worker = start_worker(log_args: true, setup: 'require "sidekiq/job_logger"; config[:job_logger] = (Theirs = Class.new(Sidekiq::JobLogger))')
    expect(worker.log).to include "log_args is ignored, because Theirs is the job logger"
  end
end
