# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # Stands in for Redis under Sidekiq::Testing, where no worker runs, and so no job is held.
      module MemoryStore
        @sets = Hash.new { |sets, key| sets[key] = Set.new }

        class << self
          def add(set, name) = !@sets[set].add?(name).nil?

          def remove(set, name) = !@sets[set].delete?(name).nil?

          def include?(set, name) = @sets[set].include?(name)

          def names(set) = @sets[set].to_a

          def queue?(_name) = true

          def class?(_name) = true

          def mailer?(_name) = false

          def held_counts = {}

          def return_held_jobs(_job_class) = nil

          def workers = []
        end
      end
    end
  end
end
