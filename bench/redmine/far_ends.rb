# frozen_string_literal: true

# A mail server that takes 50 ms for a mail and a web server that takes 100 ms for a request, on the two ports given.

require "socket"

def serve(port, &)
  Thread.new do
    Socket.tcp_server_loop("127.0.0.1", port) do |socket|
      Thread.new(socket, &).report_on_exception = false
    end
  end
end

def take_mail(socket)
  socket.write("220 ready\r\n")
  socket.each_line do |line|
    if line.start_with?("DATA")
      socket.write("354 go on\r\n")
      socket.gets("\r\n.\r\n")
      sleep 0.05
    end
    socket.write("250 ok\r\n")
  end
ensure
  socket.close
end

def take_request(socket)
  socket.read(Integer(socket.gets("\r\n\r\n")[/^content-length: (\d+)/i, 1]))
  sleep 0.1
  socket.write("HTTP/1.1 204 No Content\r\nConnection: close\r\n\r\n")
ensure
  socket.close
end

[serve(ARGV.fetch(0)) { take_mail(_1) }, serve(ARGV.fetch(1)) { take_request(_1) }].each(&:join)
