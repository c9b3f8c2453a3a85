# frozen_string_literal: true

require_relative "../batch_set"

module Sidekiq
  module Oxide
    class Batch
      # The batches in which a job has died and that have not succeeded since, the latest death first.
      class DeadSet < BatchSet
        private

        def index = :dead
      end
    end
  end
end
