# frozen_string_literal: true

require "digest"

require_relative "../ending/copies"
require_relative "../unique"
require_relative "periods"

module Sidekiq
  module Oxide
    module Debounce
      # A debounced job carries "digest:jid", where equal jobs share the digest. One that was pushed for a set time has
      # no jid there, since it neither replaces a twin nor is replaced.
      module Mark
        KEY = "oxide_debounce"

        class << self
          # A job that is pushed again, as a copy or as its own successor, has waited already.
          def needed_by?(job)
            return false if !Periods.wanted_by?(job) || job.key?(KEY) || job.key?(Ending::Copies::KEY)

            !Core::Execution.current&.successor&.is?(job)
          end

          # A batch or a waiter hears only of its own jobs, so those are equal only to one another.
          def for(job)
            digest = Unique::Fingerprint.of(job)
            scope = Unique::Terms.scope(job)
            digest = ::Digest::SHA256.hexdigest(digest + scope)[0, digest.size] if scope
            "#{digest}:#{job["jid"] unless job.key?("at")}"
          end

          # Nil for a job that no push replaces.
          def digest_in(job) = job[KEY]&.[](/\A\h+(?=:.)/)
        end
      end
    end
  end
end
