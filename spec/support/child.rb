# frozen_string_literal: true

require_relative "waiting"

# A process that we started, with its output in a file.
class Child
  attr_reader :pid, :log_path

  def initialize(*command, log:, env: {}, **)
    @log_path = log
    File.write(log, "", mode: "a")
    @pid = Process.spawn(env, *command, in: File::NULL, out: [log, "a"], err: [log, "a"], pgroup: true, **)
    @waiter = Process.detach(@pid)
  end

  # Without the audit's lines, which stand beside each answer of the command.
  def log = whole_log.gsub(/^.* sidekiq-oxide: audit: .* via="command" .*\n/, "")

  def whole_log = File.read(@log_path, encoding: "UTF-8").scrub

  def last_words
    lines = log.lines.grep_v(/LICENSE|Upgrade to|connecting to|Running in|not supported|\A\tfrom /).last(15)
    ["--- #{pid}", *lines.map { _1[0, 400].chomp }].join("\n")
  end

  def alive? = @waiter.alive?

  # After STOP, the other threads run on until the one that got the signal has had its turn.
  def signal(name)
    Process.kill(name, pid)
    Waiting.eventually { stopped? } if name == "STOP"
    self
  end

  def wait(timeout = 30) = @waiter.join(timeout)&.value || raise(Waiting::TimedOut, "still running:\n#{log}")

  def stop = signal("TERM").wait

  # Its own children go with it.
  def kill
    Process.kill("KILL", -pid) if alive?
    wait
  rescue Errno::ESRCH
    wait
  end

  def await(pattern, timeout = 30)
    Waiting.eventually(timeout) do
      running = alive?
      log[pattern] || (raise "exited before printing #{pattern.inspect}:\n#{log}" unless running)
    end
  end

  private

  def stopped?
    Dir["/proc/#{pid}/task/*/stat"].all? { File.read(_1).match?(/\) [TZ] /) }
  rescue Errno::ENOENT, Errno::ESRCH
    false
  end
end
