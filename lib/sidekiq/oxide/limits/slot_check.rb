# frozen_string_literal: true

require "timeout"

require_relative "order/patience"
require_relative "probe"
require_relative "snoozed_keys"

module Sidekiq
  module Oxide
    module Limits
      # Sees to it that a fetched job starts only with the slots of its limits.
      #
      # Most jobs come from their wait list, with their slots. One does not if its class had not been loaded when it was
      # fetched, if its key block failed in the classifier, or if that had yet to learn which middleware the key needs.
      class SlotCheck
        LONGEST_KEY_BLOCK = 10
        # Begins the name of the list whose one slot keeps a queue's ordered jobs in turn until they have their keys.
        UNSORTED_LIST = "?|(unsorted)/"
        PATIENCE = Hash.new { |by_queue, name| by_queue[name] = Order::Patience.new }

        def initialize(execution, finder)
          @execution = execution
          @job = execution.job_hash
          @token = execution.token
          @fetcher = execution.server.fetcher
          @finder = finder
          @rules = finder.rules
          @grant = Native::Limits.wait_list(@fetcher, @token)
          @grant = Order.place_of(@job, @grant) if @grant && @rules.ordered
        end

        # False if the attempt has ended. The block is the rest of the job's start, and says the same of itself. For a
        # job that is probed, it is called later, inside the middleware.
        def call(links, &rest)
          @rest = rest
          may_probe?(links) ? start_or_probe(links) : occupy(wait_list) && start
        rescue StandardError => e
          try_again(e) ? false : raise
        end

        private

        def start_or_probe(links)
          wanted = links.unknown?(@finder) && @finder.begin_probe?(@job)
          list = wait_list_if_any unless wanted && !@rules.met_by?(@grant) && @finder.doubts?(@job)
          return false if list && !occupy(list)

          wanted || list.nil? || KeyText.lacks_record?(list) ? probe(links, list) : start
        ensure
          @finder.end_probe if wanted && !@probing
        end

        def may_probe?(links) = @rules.keyed? && !links.nil? && (@finder.learned? || links.unknown?(@finder))

        def wait_list
          return bounded { @finder.wait_list(@job) } unless @rules.met_by?(@grant) && !KeyText.lacks_record?(@grant)

          @finder.learned? ? bounded { corrected_list } : @grant
        end

        # A job keeps the key that it has waited under, unless that was found without its context.
        def corrected_list
          list = @finder.wait_list(@job)
          list == @grant || @rules.lacks_key?(@grant) || @finder.blind_wait_list(@job) == @grant ? list : @grant
        rescue StandardError
          @grant
        end

        # The error may be for want of a context, or of a Rehearsal. If not, the probe meets it again.
        def wait_list_if_any
          wait_list
        rescue StandardError
          raise if @out_of_time
        end

        # Returns whether the job has gone back to the front of its list, where no ordered job can overtake it. One that
        # has a mark may fail at once, as its line waits for it.
        def try_again(error)
          return false if !@grant&.start_with?(UNSORTED_LIST) || @execution.outcome || Order.id_of(@job)

          pause = PATIENCE[@execution.queue_name].pause(@job["jid"], error) or return false
          Core::Report.info("a key block raised #{error.class}, so ordered jobs wait while it is tried again")
          sleep pause
          @execution.give_up
          true
        end

        # A backlog that was sorted without its tenants is sorted again, so that they take turns.
        def occupy(list, may_overtake: !(@grant && @finder.learned?))
          return @grant = list if list == @grant

          # Redis keeps notes only while the queue has jobs set aside, as one with a grant is.
          Place.store_notes(@execution.queue_name, [list]) if @grant
          has_slots = may_overtake && !@rules.ordered && Native::Limits.take_slots(@fetcher, @token, list)
          @execution.give_up([[:wait_list, @rules.destination(@job, list)]]) unless has_slots
          store_notes_late(list) if !@grant && Place.noted?(list)
          has_slots ? @grant = list : false
        end

        def store_notes_late(list)
          @execution.await_settlement if @execution.outcome
          Place.store_notes(@execution.queue_name, [list])
        end

        def probe(links, list)
          Probe.new(@finder, @job, links, method(:bounded)).install do |live_list, is_news|
            next (try_again(live_list) ? false : raise(live_list)) if live_list.is_a?(Exception)

            ((list && !is_news) || occupy(live_list, may_overtake: true)) && start
          end
          @probing = true
        end

        def start
          return @execution.give_up if SnoozedKeys.any_in?(@grant)
          return false unless @rest.call

          @finder.warn_of_makeshift_key(@job, @grant)
          Native::Limits.note_rate_start(@fetcher, @token) if @rules.rate?
          true
        end

        # A cancellation and `max_runtime` stop it as they would `perform`.
        def bounded(&block)
          @execution.perform(nil) { Timeout.timeout(LONGEST_KEY_BLOCK, Classifier::Overdue, &block) }
        rescue MaxRuntimeExceeded
          @out_of_time = true
          raise
        rescue Classifier::Overdue => e
          @out_of_time = true
          error = MaxRuntimeExceeded.new("a key block ran for longer than #{LONGEST_KEY_BLOCK} s")
          raise error.tap { _1.set_backtrace(e.backtrace) }, cause: nil
        end
      end
    end
  end
end
