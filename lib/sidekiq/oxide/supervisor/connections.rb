# frozen_string_literal: true

require "socket"

module Sidekiq
  module Oxide
    class Supervisor
      # The sockets that a process has opened since this object was made, and its pipes, as to a helper process.
      class Connections
        def initialize
          @earlier = open_now.values
        end

        # Two workers on one connection would read each other's replies, and few gems notice a fork. So each is swapped
        # for one that the other end has closed, which any client must expect of a server. Closing it would free its
        # number for the next file that is opened. Datagram sockets are safe to share.
        def sever(except:)
          later = open_now.reject { |descriptor, name| descriptor == except || @earlier.include?(name) }
          UNIXSocket.pair do |closed, peer|
            peer.close
            later.each do |descriptor, name|
              next if name.start_with?("socket:") && !stream?(descriptor)

              IO.for_fd(descriptor, autoclose: false).reopen(closed)
            end
          end
        end

        private

        def stream?(descriptor)
          Socket.for_fd(descriptor).tap { _1.autoclose = false }.getsockopt(:SOCKET, :TYPE).int == Socket::SOCK_STREAM
        end

        # The standard streams are meant to be shared, wherever they have been redirected.
        def open_now
          Dir["/proc/self/fd/*"].filter_map do |path|
            descriptor = File.basename(path).to_i
            name = File.readlink(path)
            [descriptor, name] if descriptor > 2 && name.start_with?("socket:", "pipe:")
          rescue Errno::ENOENT
            # Another thread has closed it.
          end.to_h
        end
      end
    end
  end
end
