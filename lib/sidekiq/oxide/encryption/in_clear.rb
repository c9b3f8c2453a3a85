# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Encryption
      # PushStep's counterpart under Sidekiq::Testing, where nothing is stored or reported, and a test must see its own
      # values and errors.
      module InClear
        def self.seals? = false

        def self.prepare(_job, _item, _client) = nil

        def self.stored(job) = job
      end
    end
  end
end
