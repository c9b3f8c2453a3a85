# frozen_string_literal: true

require "digest/sha1"
require "json"

module Sidekiq
  module Oxide
    module Core
      # A Lua script that Ruby sends on Sidekiq's own connection. Only its digest travels, unless Redis does not know
      # it, as after a restart, a failover or `SCRIPT FLUSH`. Redis has then run nothing, so sending the text is safe.
      class RedisScript
        FLAGS = { true => 1, false => 0 }.compare_by_identity.freeze

        # `name` is its folder in `src/` and its file's stem. That file says which named arguments it takes.
        def initialize(name)
          @name = name
          JSON.parse(Native.script(name), symbolize_names: true) => { text:, fields:, fixed_keys: }
          @text = text
          @fixed_keys = fixed_keys
          @shape = { record: fields }
          @digest = Digest::SHA1.hexdigest(@text)
        end

        # On the Redis that Sidekiq's API would use, which follows `Sidekiq::Client.via`.
        def call(**arguments) = Sidekiq.redis { |redis| call_on(redis, **arguments) }

        # On a connection that is not a pipeline.
        def call_on(redis, **arguments)
          evaluate(redis, words(arguments))
        rescue RedisClient::CommandError => e
          raise e.exception(Native.locate_in_script(@name, e.to_s)), cause: nil
        end

        # Inside a pipeline that is open on a connection of `pool`. The block gets the reply.
        #
        # A pipeline cannot be sent again for an unknown digest, since its other commands have run. But it sends nothing
        # until its block ends, so while it is empty the script can go ahead of it, on the same connection. After a
        # plugin's commands, the script keeps its place and travels whole.
        def call_in(pipeline, pool, **arguments, &)
          return yield pool.with { |redis| call_on(redis, **arguments) } if empty?(pipeline)

          pipeline.call_v(["EVAL", @text, *words(arguments)], &)
        end

        def inspect = "#<#{self.class} #{@name}>"

        private

        def evaluate(redis, words)
          redis.call_v(["EVALSHA", @digest, *words])
        rescue RedisClient::CommandError => e
          raise unless e.message.start_with?("NOSCRIPT")

          redis.call_v(["EVAL", @text, *words])
        end

        def words(arguments)
          keys = []
          values = []
          add(keys, values, @shape, arguments)
          [keys.size + @fixed_keys.size, *keys, *@fixed_keys, *values]
        end

        # `src/core/store/script.rs` does the same for Rust.
        def add(keys, values, shape, given)
          case shape
          when "value" then values << FLAGS.fetch(given, given)
          when "key" then keys << given
          else
            return add_record(keys, values, shape[:record], given) if shape.key?(:record)

            values << given.size
            given.each { |item| add(keys, values, shape[:list], item) }
          end
        end

        def add_record(keys, values, fields, record)
          fields.each do |name, is_optional, shape|
            given = record[name.to_sym]
            raise ArgumentError, "#{@name} needs `#{name}`" if given.nil? && !is_optional
            next values << (shape == "value" ? "" : 0) if given.nil?

            add(keys, values, shape, given)
          end
          record.each_key { |name| raise ArgumentError, "#{@name} takes no `#{name}`" unless fields.assoc(name.name) }
        end

        # Sidekiq's wrapper takes any method that it does not know for a command, so the pipeline inside it is asked.
        def empty?(pipeline)
          inner = pipeline.instance_variable_get(:@client)
          inner.respond_to?(:_size) && inner._size.zero?
        end
      end
    end
  end
end
