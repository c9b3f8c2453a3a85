# frozen_string_literal: true

require "digest/sha1"

module Sidekiq
  module Oxide
    module Core
      # A Lua script that Ruby sends on Sidekiq's own connection. Only its digest travels, unless Redis does not know
      # it, as after a restart, a failover or `SCRIPT FLUSH`. Redis has then run nothing, so sending the text is safe.
      class RedisScript
        # Without this, Dragonfly fails a script that touches a key outside `KEYS`. Redis reads it as a comment.
        FIRST_LINE = "--!df flags=allow-undeclared-keys\n"

        def initialize(source)
          @source = FIRST_LINE + source
          @digest = Digest::SHA1.hexdigest(@source)
        end

        # On the Redis that Sidekiq's API would use, which follows `Sidekiq::Client.via`.
        def call(arguments, keys: []) = Sidekiq.redis { |redis| call_on(redis, arguments, keys:) }

        # On a connection that is not a pipeline.
        def call_on(redis, arguments, keys: [])
          redis.call_v(["EVALSHA", @digest, keys.size, *keys, *arguments])
        rescue RedisClient::CommandError => e
          raise unless e.message.start_with?("NOSCRIPT")

          redis.call_v(["EVAL", @source, keys.size, *keys, *arguments])
        end

        # Inside a pipeline that is open on a connection of `pool`. The block gets the reply.
        #
        # A pipeline cannot be sent again for an unknown digest, since its other commands have run. But it sends nothing
        # until its block ends, so while it is empty the script can go ahead of it, on the same connection. After a
        # plugin's commands, the script keeps its place and travels whole.
        def call_in(pipeline, pool, arguments, keys: [], &)
          return yield pool.with { |redis| call_on(redis, arguments, keys:) } if empty?(pipeline)

          pipeline.call_v(["EVAL", @source, keys.size, *keys, *arguments], &)
        end

        def inspect = "#<#{self.class} #{@digest}>"

        private

        # Sidekiq's wrapper takes any method that it does not know for a command, so the pipeline inside it is asked.
        def empty?(pipeline)
          inner = pipeline.instance_variable_get(:@client)
          inner.respond_to?(:_size) && inner._size.zero?
        end
      end
    end
  end
end
