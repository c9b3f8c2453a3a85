# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Limits
      # An encrypted job's key may be its secret, and a card number can be guessed from a plain digest. So these are
      # salted. A new salt would give each key new slots, so it is kept in Redis, encrypted under each key that has been
      # the highest, and outlasts them all.
      module SecretKeys
        SALTS = Native::Keys::KEY_SALTS
        # Stands for a limit's id, since all of a queue's fair keys take turns together.
        FAIR = "(fair)"
        # After Redis has been emptied, the workers agree again within this many seconds.
        READ_EVERY = 60

        @ids = Set.new.freeze

        class << self
          # A class that shares a limit with an encrypted one must name its slots in the same way.
          def note(classes)
            rules = classes.select { Encryption.wanted_by_class?(_1) }.map { Rules.of(_1) }
            ids = rules.flat_map { |own| [*own.limits.map(&:id), *(FAIR if own.fair_key)] }
            @ids = (@ids | ids).freeze unless ids.all?(@ids)
          end

          # Nil for a key that is no secret.
          def salt_for(job, id) = (salt if (Encryption.wanted_by?(job) || @ids.include?(id)) && Encryption.active?)

          private

          def salt
            return @salt if @salt && Core::Clock.monotonic < @read_again_at

            @read_again_at = Core::Clock.monotonic + READ_EVERY
            Sidekiq.redis { |redis| store(redis, @salt = stored(redis) || first_salt) }
            @salt
          rescue *REDIS_ERRORS
            @salt || raise
          end

          def stored(redis)
            redis.call("HVALS", SALTS).each do |ciphertext|
              return Encryption.decrypt(ciphertext, SALTS)
            rescue DecryptionError
              next
            end
            nil
          end

          # Workers that boot together make the same one.
          def first_salt = Encryption.lasting_digest({ "encrypt" => true }, SALTS)

          def store(redis, salt)
            ciphertext = Encryption.encrypt(salt)
            redis.call("HSETNX", SALTS, ciphertext.split(":")[-2], ciphertext)
          end
        end
      end
    end
  end
end
