# frozen_string_literal: true

require "socket"

require_relative "ports"

# An HTTP proxy that leads every CONNECT to one port on loopback, whatever host it asks for.
class TunnelProxy
  # The hosts and ports that were asked for.
  attr_reader :targets

  def initialize(target_port)
    @targets = []
    @server = TCPServer.new("127.0.0.1", Ports.take)
    @thread = Thread.new { loop { tunnel(@server.accept, target_port) } }
  end

  def url = "http://127.0.0.1:#{@server.addr[1]}"

  def kill
    @thread.kill.join
    @server.close
  end

  private

  def tunnel(client, target_port)
    @targets << client.gets("\r\n\r\n")[/\ACONNECT (\S+)/, 1]
    target = TCPSocket.new("127.0.0.1", target_port)
    client.write("HTTP/1.1 200 OK\r\n\r\n")
    Thread.new { relay(client, target) }
    Thread.new { relay(target, client) }
  end

  def relay(from, to)
    loop { to.write(from.readpartial(65_536)) }
  rescue IOError, SystemCallError
    to.close
  end
end
