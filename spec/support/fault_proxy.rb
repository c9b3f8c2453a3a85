# frozen_string_literal: true

require "redis_client"
require "socket"

require_relative "ports"

# Stands between a worker and Redis, and breaks the link on request.
class FaultProxy
  # Bytes, of a text to wait for.
  LONGEST_TEXT = 256
  TIME = "*1\r\n$4\r\nTIME\r\n"

  attr_reader :port
  # While true, nothing gets through and nothing is closed.
  attr_accessor :silent
  # While true, client tracking's announcements do not get through.
  attr_accessor :swallow_pushes
  # Seconds by which the traffic is held up, each way.
  attr_accessor :latency
  # While set, it gives the whole seconds with which a lone TIME is answered. Scripts still see Redis's true clock.
  attr_accessor :clock

  def initialize(target_port)
    @port = Ports.take
    @server = TCPServer.new("127.0.0.1", @port)
    @sockets = Queue.new
    @traps = {}
    @thread = Thread.new { loop { connect(@server.accept, target_port) } }
  end

  def url = "redis://127.0.0.1:#{port}"

  # Hangs up instead of passing on the next :request or :reply that holds the text.
  def drop_next(direction, text) = @traps[direction] = text

  # Goes silent instead of passing on the next reply that holds the text.
  def stall_at(text) = @stall_at = text

  def stalled? = silent

  def sprung? = @traps.empty?

  def cut = @sockets.size.times { @sockets.pop.close }

  def kill
    @thread.kill.join
    @server.close
    cut
  end

  private

  def connect(client, target_port)
    redis = TCPSocket.new("127.0.0.1", target_port)
    [client, redis].each do |socket|
      socket.setsockopt(:TCP, :NODELAY, true)
      @sockets << socket
    end
    Thread.new { relay(:request, client, redis) }
    Thread.new { relay(:reply, redis, client) }
  rescue SystemCallError
    client.close
  end

  # Redis 6 writes a script's reply in several pieces, so a text can be spread over any number of reads.
  def completes?(text, earlier, bytes) = text && (last_bytes(earlier, text.bytesize - 1) + bytes).include?(text)

  def last_bytes(bytes, count) = bytes.byteslice([bytes.bytesize - count, 0].max..)

  def time_request = RedisClient::RESP3.dump(["EVAL", "return ARGV", "0", clock.call.to_s, "0"])

  def relay(direction, from, to)
    lossy = false
    earlier = "".b
    loop do
      bytes = from.readpartial(65_536)
      break @traps.delete(direction) if completes?(@traps[direction], earlier, bytes)

      sleep latency if latency
      self.silent = true if direction == :reply && completes?(@stall_at, earlier, bytes)
      earlier = last_bytes(earlier + bytes, LONGEST_TEXT)
      bytes = bytes.gsub(/>2\r\n\$10\r\ninvalidate\r\n\*1\r\n\$\d+\r\n.*?\r\n/, "") if swallow_pushes
      bytes = time_request if clock && bytes == TIME
      # A stream that has lost bytes must never carry later ones.
      to.write(bytes) unless lossy ||= silent
    end
  rescue IOError, SystemCallError
    # Either side has hung up.
  ensure
    [from, to].each(&:close)
  end
end
