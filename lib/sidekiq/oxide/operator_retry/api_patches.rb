# frozen_string_literal: true

require "sidekiq/api"

require_relative "../core/patches/beneath"

module Sidekiq
  module Oxide
    class OperatorRetry
      # The retries that are made through Sidekiq's API, and so from its Web UI.
      module ApiPatches
        class << self
          def install
            Core::Patches::Beneath.apply(Sidekiq::SortedEntry, SortedEntry)
            Core::Patches::Beneath.apply(Sidekiq::JobSet, JobSet) if Sidekiq::JobSet.method_defined?(:pop_each)
          end

          def failed_jobs?(set) = Core::Setup.active? && %w[retry dead].include?(set.name)
        end

        module JobSet
          def retry_all
            return super unless ApiPatches.failed_jobs?(self)

            operator = OperatorRetry.new
            client = Sidekiq::Client.new
            pop_each { |entry, _score| client.push(operator.retried(Sidekiq.load_json(entry))) }
          end
        end

        module SortedEntry
          def retry = ApiPatches.failed_jobs?(parent) ? oxide_push_as(:retried) : super

          def add_to_queue = ApiPatches.failed_jobs?(parent) ? oxide_push_as(:overruled) : super

          private

          def oxide_push_as(change)
            operator = OperatorRetry.new
            remove_job { |entry| Sidekiq::Client.push(operator.public_send(change, Sidekiq.load_json(entry))) }
          end
        end
      end
    end
  end
end
