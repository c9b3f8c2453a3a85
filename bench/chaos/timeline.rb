# frozen_string_literal: true

require_relative "kinds"

module ChaosRun
  # When each fault was at work, by the wall clock that the jobs use too.
  class Timeline
    Fault = Data.define(:name, :from, :to, :loses_writes)

    def initialize
      @faults = []
    end

    # A worker can take up to a lease to notice a fault, and acts on what it knew until then.
    def record(name, loses_writes:)
      from = Time.now.to_f
      yield
      @faults << Fault.new(name, from, Time.now.to_f + LEASE, loses_writes)
    end

    def names = @faults.map(&:name)

    def seconds = @faults.group_by(&:name).sort.to_h.transform_values { |faults| faults.sum { _1.to - LEASE - _1.from } }

    def to_s = @faults.map { "#{_1.name} #{_1.from} #{_1.to - LEASE}\n" }.join

    def between(from, to) = @faults.select { |fault| fault.from <= to && fault.to >= from }

    # The faults that can cost a worker its lease.
    def crashes_between(from, to) = between(from, to).count { _1.loses_writes || %i[kill freeze_process].include?(_1.name) }

    # Replication is asynchronous, so Redis may have acknowledged a write at this time and then lost it.
    def failing_over?(time) = between(time, time).any?(&:loses_writes)
  end
end
