# frozen_string_literal: true

module ChaosRun
  LEASE = 2
  MAX_RECOVERIES = 3
  # Limited has one slot for each of its keys, and RateLimited this many starts in each period.
  LIMIT_KEYS = 2
  RATE = 5
  RATE_PERIOD = 0.2
  ORDERED_KEYS = 7

  # A class of jobs.rb. Where no fault meets it, it starts at most `starts` times. It then is done, or dead with `dies_of`.
  Kind = Data.define(:name, :per_thousand, :starts, :dies_of) do
    def initialize(name:, per_thousand:, starts: 1, dies_of: nil) = super

    def once? = name.end_with?("Once")

    def ordered? = name == "Ordered"

    def job_class = "ChaosRun::#{name}"
  end

  UNUSUAL_KINDS = [
    Kind.new("Slow", 10),
    Kind.new("Retried", 10, 2),
    Kind.new("SlowlyReported", 10, 2),
    Kind.new("FailingInMiddleware", 3, 2),
    Kind.new("FailingInReloader", 3, 2),
    Kind.new("SwallowingShutdown", 5),
    Kind.new("ExitingThread", 2, 1, "Sidekiq::Oxide::ThreadKilled"),
    Kind.new("KilledThread", 2, 1, "Sidekiq::Oxide::ThreadKilled"),
    Kind.new("RaisingShutdown", 2, MAX_RECOVERIES + 1, "Sidekiq::Oxide::PoisonPill"),
    Kind.new("BreakingDeathHandler", 3, 1, "ChaosRun::Fatal"),
    Kind.new("Limited", 20),
    Kind.new("RateLimited", 10),
    Kind.new("Fair", 20),
    Kind.new("Unique", 20),
    Kind.new("Snoozing", 5, 2),
    Kind.new("Ordered", 30, 3),
    Kind.new("Editing", 10),
    Kind.new("Filling", 3),
    Kind.new("Cancelling", 3),
    Kind.new("Once", 20),
    Kind.new("LongOnce", 3)
  ].freeze
  KINDS = [Kind.new("Plain", 1000 - UNUSUAL_KINDS.sum(&:per_thousand)), *UNUSUAL_KINDS].freeze
end
