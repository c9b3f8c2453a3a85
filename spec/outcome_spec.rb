# frozen_string_literal: true

require_relative "../lib/sidekiq/oxide/core/outcome"

RSpec.describe "How an attempt ends" do
  outcome = Sidekiq::Oxide.const_get(:Core)::Outcome
  retried = { said: :retried, has_effects: true }
  late = { past_deadline: true }

  [
    [{ expected: :succeeded }, :succeeded],
    [{ expected: :skipped }, :skipped],
    [{ expected: :continued }, :continued],
    [retried, :as_said],
    [{ said: :discarded, expected: :succeeded }, :as_said],
    [{ said: :returned, has_effects: true }, :as_said],

    [{ expected: :succeeded, successor: :pushed }, :continued],
    [{ expected: :succeeded, successor: :dropped }, :succeeded],
    [{ expected: :retried, successor: :pushed }, :retried],
    [{ expected: :retried }, :discarded],
    [{ expected: :retried, successor: :dropped }, :discarded],
    [{ expected: :continued, successor: :dropped }, :discarded],

    [{}, :abandoned],
    [{ left_at_quiet: true, last_attempt: true }, :returned],
    [{ thread_killed: true, last_attempt: true, cancelled: true, starts_once: true }, :thread_killed],
    [{ last_attempt: true, cancelled: true }, :last_attempt],
    [{ expected: :skipped, last_attempt: true, thread_killed: true }, :skipped],

    [{ **late, expected: :succeeded }, :returned],
    [{ **late, **retried }, :returned],
    [{ **late, said: :returned, has_effects: true }, :returned],
    [{ **late, said: :discarded, must_keep: true }, :returned],
    [{ **late, thread_killed: true }, :returned],
    [{ **late, interrupted: true }, :abandoned],
    [{ **retried, interrupted: true }, :as_said],

    [{ starts_once: true }, :starts_once],
    [{ starts_once: true, said: :returned }, :starts_once],
    [{ starts_once: true, **late, expected: :succeeded, interrupted: true }, :starts_once],
    [{ starts_once: true, **late, successor: :pushed }, :continued],
    [{ starts_once: true, **late, successor: :dropped }, :starts_once],
    [{ starts_once: true, **retried }, :as_said],

    [{ cancelled: true }, :cancelled],
    [{ cancelled: true, **retried }, :cancelled],
    [{ cancelled: true, said: :continued, has_effects: true }, :cancelled],
    [{ cancelled: true, **late, starts_once: true, expected: :succeeded }, :cancelled],
    [{ cancelled: true, said: :retried }, :as_said],
    [{ cancelled: true, said: :dead, has_effects: true }, :as_said],

    [{ must_keep: true, said: :discarded }, :must_keep],
    [{ must_keep: true, expected: :retried }, :must_keep],
    [{ must_keep: true, **retried }, :as_said]
  ].each do |facts, ruling|
    it("is #{ruling} for #{facts}") { expect(outcome.of(outcome::Facts.new(**facts))).to eq ruling }
  end

  # FetchedExecution relies on this, and does not ask.
  it "leaves a success alone, whatever holds beside the deadline and a successor" do
    others = outcome::FACTS - %i[said expected past_deadline successor]
    sets = (0..others.size).flat_map { others.combination(_1).to_a }
    rulings = sets.map { |names| outcome.of(outcome::Facts.new(expected: :succeeded, **names.to_h { [_1, true] })) }
    expect(rulings.uniq).to eq [:succeeded]
  end
end
