# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      # One line on standard error that counts jobs, if that is a terminal.
      class Progress
        ERASE_LINE = "\r\e[K"
        SECONDS_BETWEEN_DRAWS = 0.1

        def initialize(total)
          @total = total
          @count = 0
          @next_draw = 0
        end

        # Erases the line after the block.
        def showing
          yield
        ensure
          draw("")
        end

        def update(count)
          @count = count
          now = Core::Clock.monotonic
          return if now < @next_draw

          @next_draw = now + SECONDS_BETWEEN_DRAWS
          draw("#{self} (#{count * 100 / @total}%)")
        end

        def to_s = "#{Core::Readable.number(@count)} of #{Core::Readable.count(@total, "job")}"

        private

        def draw(text) = ($stderr.print(ERASE_LINE, text) if $stderr.tty?)
      end
    end
  end
end
