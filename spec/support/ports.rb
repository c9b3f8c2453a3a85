# frozen_string_literal: true

require "socket"
require "tmpdir"

# Free loopback ports that stay free.
module Ports
  # Below the range that outgoing connections use, so that a restarted server finds its port again.
  RANGE = 15_000..32_000
  LOCKS = [] # rubocop:disable Style/MutableConstant -- Holds the lock files open.

  # The lock keeps parallel runs apart.
  def self.take
    port = Random.new.rand(RANGE)
    lock = File.open(File.join(Dir.tmpdir, "sidekiq-oxide-ports-#{Process.uid}-#{port / 10}"), File::CREAT) # rubocop:disable Style/FileOpen
    raise Errno::EADDRINUSE unless lock.flock(File::LOCK_EX | File::LOCK_NB)

    TCPServer.new("127.0.0.1", port).close
    LOCKS << lock
    LOCKS.shift.close if LOCKS.size > 50
    port
  rescue Errno::EADDRINUSE
    retry
  end
end
