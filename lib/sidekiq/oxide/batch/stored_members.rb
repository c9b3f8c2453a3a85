# frozen_string_literal: true

require_relative "../places"

module Sidekiq
  module Oxide
    class Batch
      # Reads every place in Redis that can have a job, a page at a time, for the members of batches.
      module StoredMembers
        FIELD = /"#{Membership::KEY}":\s*"([^"]+)"/

        class << self
          # Yields each one's "bid:jid", and whether it is in the dead set.
          def each
            Places.each_group(Places::STATES) do |places|
              Places::Scan.new(places, [[Membership::KEY]]).each_page do |entries|
                entries.each { |entry| members_in(entry.payload).each { yield _1, entry.place.state == :dead } }
              end
            end
            # A worker without the gem shows its jobs only here, from its next heartbeat on.
            Sidekiq::WorkSet.new.each do |_process, _thread, work|
              members_in(work.job.value.to_s).each { yield _1, false }
            end
          end

          private

          # An argument that looks like the field only keeps a member from being settled.
          def members_in(payload) = payload.b.scan(FIELD).flatten
        end
      end
      private_constant :StoredMembers
    end
  end
end
