# frozen_string_literal: true

require "socket"

module Sidekiq
  module Oxide
    class Supervisor
      # The sockets that a process has opened since this object was made.
      class Connections
        def initialize
          @earlier = sockets.values
        end

        # Two workers on one connection would read each other's replies, and few gems notice a fork. So each is swapped
        # for one that the other end has closed, which any client must expect of a server. Closing it would free its
        # number for the next file that is opened. Datagram sockets are safe to share.
        def sever(except:)
          later = sockets.reject { |descriptor, name| descriptor == except || @earlier.include?(name) }.keys
          UNIXSocket.pair do |closed, peer|
            peer.close
            later.map { Socket.for_fd(_1).tap { |socket| socket.autoclose = false } }.each do |socket|
              socket.reopen(closed) if socket.getsockopt(:SOCKET, :TYPE).int == Socket::SOCK_STREAM
            end
          end
        end

        private

        def sockets
          Dir["/proc/self/fd/*"].filter_map do |path|
            [File.basename(path).to_i, File.readlink(path)] if File.socket?(path)
          rescue Errno::ENOENT
            # Another thread has closed it.
          end.to_h
        end
      end
    end
  end
end
