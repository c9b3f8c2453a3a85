# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Core
      # Numbers and names as people read them, for the log, the command and the Web UI.
      module Readable
        class << self
          # "0.4 s", "42 s", "5 min 3 s", "3 d 1 h": the two largest units.
          def duration(seconds) = Native.readable_duration(seconds.to_f)

          # "50,000"
          def number(whole) = whole.to_s.gsub(/\B(?=(\d{3})+\z)/, ",")

          # "1 job", "1,200 jobs"
          def count(whole, noun, plural = "#{noun}s") = "#{number(whole)} #{whole == 1 ? noun : plural}"

          # A name must not move a terminal's cursor, or begin a line of the log.
          def printable(text) = text.to_s.scrub.gsub(/[[:cntrl:]]/) { |control| control.dump[1..-2] }
        end
      end
    end
  end
end
