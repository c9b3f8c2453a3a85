# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # Reads the setting `encryption_keys`, in the forms in which people keep keys.
      module Keys
        ACCEPTED = "a hash from versions (whole numbers) to keys of 32 bytes (raw, hex or Base64), or 1:KEY,2:KEY"
        VERSIONS = (0...(2**32))
        HEX = /\A\h{64}\z/
        BASE64 = %r{\A[\w+/-]{43}=?\z}

        class << self
          # The raw keys by version, or nil if any is wrong.
          def read(value)
            pairs = value.is_a?(String) ? value.split(/[,\s]+/).map { _1.split(":", 2) } : Hash.try_convert(value)
            return unless pairs

            keys = pairs.to_h { |version, key| [Integer(version.to_s, 10, exception: false), decode(key)] }
            keys if keys.size == pairs.size && keys.all? { |version, key| VERSIONS.cover?(version) && key }
          end

          private

          def decode(key)
            return unless key.is_a?(String)
            return key.b if key.bytesize == 32

            case (text = key.b.strip)
            when HEX then [text].pack("H*")
            when BASE64 then text.tr("-_", "+/").unpack1("m")
            end
          end
        end
      end
    end
  end
end
