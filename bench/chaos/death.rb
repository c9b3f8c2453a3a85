# frozen_string_literal: true

require "json"

module ChaosRun
  # An entry of the dead set.
  Death = Data.define(:id, :error, :pushed_at, :at, :unread) do
    # A job whose last attempt was killed before it had been parsed is buried unread, as text inside a RawPayload.
    def self.parse(text, at)
      entry = JSON.parse(text)
      unread = entry["class"] == "Sidekiq::Oxide::RawPayload" && entry["error_class"] == "Sidekiq::Oxide::PoisonPill"
      job = unread ? JSON.parse(entry["args"].first) : entry
      new(id: job["args"].first, error: entry["error_class"], pushed_at: job["pushed_at"], at:, unread:)
    end

    def label = "#{error.split("::").last}#{" (unread)" if unread}"
  end
end
