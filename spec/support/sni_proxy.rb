# frozen_string_literal: true

require "openssl"
require "socket"

require_relative "ports"

# Ends TLS in front of a plain Redis, and like a proxy that routes by SNI serves only clients that ask for "localhost".
class SniProxy
  attr_reader :port

  def initialize(target_port, certificates)
    @port = Ports.take
    @context = OpenSSL::SSL::SSLContext.new
    @context.add_certificate(OpenSSL::X509::Certificate.new(File.read(certificates.cert_file)), OpenSSL::PKey.read(File.read(certificates.key_file)))
    @names = {}.compare_by_identity
    @context.servername_cb = ->((client, name)) { @context.tap { @names[client] = name } }
    @server = TCPServer.new("127.0.0.1", @port)
    @thread = Thread.new { loop { Thread.new(@server.accept) { serve(_1, target_port) } } }
  end

  def kill
    @thread.kill.join
    @server.close
  end

  private

  def serve(socket, target_port)
    client = OpenSSL::SSL::SSLSocket.new(socket, @context).tap(&:accept)
    return unless @names.delete(client) == "localhost"

    TCPSocket.open("127.0.0.1", target_port) do |redis|
      Thread.new { relay(redis, client) }
      relay(client, redis)
    end
  ensure
    socket.close
  end

  def relay(from, to)
    loop { to.write(from.readpartial(65_536)) }
  rescue IOError, SystemCallError, OpenSSL::SSL::SSLError
    # Either side has hung up.
  end
end
