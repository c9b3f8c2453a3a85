# frozen_string_literal: true

module Sidekiq
  module Oxide
    class CLI
      class Keys < Command
        usage "keys [skip|retry LIMIT KEY]", "List the ordered keys that wait for their head, or skip or retry one's"
        audited

        MOST_LISTED = 100

        # A listing is no action for the audit.
        def call(arguments, app_logger) = arguments.empty? ? list : super

        def run(action, limit = nil, key = nil, *rest)
          unless %w[skip retry].include?(action) && limit && rest.empty?
            raise Error, "keys takes skip or retry, and then a limit's name and one key"
          end

          name = printable([limit, *key].join(" ").scrub)
          audit.action = action
          audit.subject = "head of an ordered key of #{limit}"
          waiting = Limits::Order::WaitingKey.find(limit, key) or raise Error, "#{name} waits for no head; see `keys`"
          action == "skip" ? skip(waiting, name) : push(waiting, name)
          audit.subject = "job #{waiting.id}, head of an ordered key of #{limit}"
          audit.count += 1
        end

        private

        def list
          listing = Limits::Order::WaitingKey.list(0, MOST_LISTED)
          headings = %w[LIMIT KEY STATE HEAD BEHIND]
          puts table("Ordered keys that wait for their head", headings, listing.keys) { |waiting|
            [waiting.limit, waiting.key, state(waiting), waiting.id, waiting.behind]
          }
          return if listing.total <= MOST_LISTED

          puts "Those are the first of #{listing.total}, of which #{listing.stopped} are stopped"
        end

        def state(waiting)
          seconds = Time.now - waiting.time
          return "runs in #{Core::Readable.duration([-seconds, 0].max)}" if waiting.state == "away"

          "#{waiting.stopped? ? "stopped" : "due"} for #{Core::Readable.duration([seconds, 0].max)}"
        end

        def skip(waiting, name)
          raise Error, "#{name} has just gone on by itself" unless waiting.skip

          puts "#{name} goes on without job #{waiting.id}"
        end

        def push(waiting, name)
          raise Error, "job #{waiting.id} is not among the retries, the scheduled jobs or the dead" unless waiting.retry

          puts "Job #{waiting.id}, the head of #{name}, is queued"
        end
      end
    end
  end
end
