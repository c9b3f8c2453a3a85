# frozen_string_literal: true

require "digest"

module Sidekiq
  module Oxide
    module Limits
      # Turns what a key block returns into a part of a wait list's name, which is the same in every process.
      module KeyText
        NONE = "*"
        MISSING = "!"
        # Any other key is replaced by its digest, so that it is short and has none of the name's separators.
        PLAIN = /\A[\w.:-]{1,40}\z/
        LONGEST_SHOWN = 200

        class << self
          # With a salt, every key is a digest. Without, a digest is yielded with the text to show for it.
          def of(key, salt = nil)
            return NONE if key.nil?

            text = text_of(key)
            return text if !salt && text.ascii_only? && PLAIN.match?(text)

            "##{digest(text, salt)}".tap { yield _1, shown(key) if block_given? && !salt }
          end

          # Stands for the key of a job whose record was not found.
          def of_missing(global_id, salt) = "#{MISSING}#{digest(global_id, salt)}"

          # Takes a wait list's name.
          def lacks_record?(list) = list.include?(MISSING)

          private

          def shown(key)
            text = key.is_a?(Array) ? "[#{key.map { shown(_1) }.join(", ")}]" : text_of(key)
            text.dup.force_encoding("UTF-8").scrub[0, LONGEST_SHOWN]
          end

          def digest(text, salt) = Digest::SHA256.hexdigest("#{salt}#{text}")[0, 32]

          # Most objects' `to_s` shows their address, which would give each job a key of its own.
          def text_of(key)
            case key
            when String, Symbol, Numeric, Module, true, false, nil then key.to_s
            when Array then key.map { |part| text_of(part).b }.inspect
            when Hash then key.map { |pair| text_of(pair) }.sort.inspect
            else
              return key.to_s if defined?(::GlobalID) && key.is_a?(::GlobalID)
              return key.to_global_id.to_s if key.respond_to?(:to_global_id)

              raise ArgumentError, "a key must be text, a number, a record or a list of those, not a #{key.class}"
            end
          end
        end
      end
    end
  end
end
