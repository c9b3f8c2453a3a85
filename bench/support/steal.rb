# frozen_string_literal: true

# The time that a virtual machine's host gives to others. It lengthens every wake-up, and so bends a row's figures.
module Steal
  SOURCE = "/proc/stat"
  NOTABLE = 0.05

  def self.reporting
    return yield unless File.exist?(SOURCE)

    before = ticks
    yield
    spent = ticks.zip(before).map { |last, first| last - first }
    share = spent.last.fdiv(spent.sum)
    puts "  (the host took #{(share * 100).round}% of the CPU time)" if share >= NOTABLE
  end

  # The eighth counter is the stolen time.
  def self.ticks = File.foreach(SOURCE).first.split[1, 8].map(&:to_i)
end
