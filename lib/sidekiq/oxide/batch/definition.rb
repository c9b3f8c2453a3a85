# frozen_string_literal: true

require "securerandom"

require_relative "callback_list"

module Sidekiq
  module Oxide
    class Batch
      # What the app has said of a batch. It is kept here until the batch is stored, and written through from then on.
      class Definition
        DEEPEST = 100
        LINGER = (30..(180 * 86_400))
        LONGEST_TEXT = 1000
        MOST_TAGS = 20

        def self.stored(bid) = new(bid.to_s, Store.read(bid))

        attr_reader :bid, :parent_bid, :depth, :description, :linger, :tags, :callback_queue, :callbacks
        # The fill that is taking it to Redis.
        attr_accessor :fill
        attr_writer :stored

        def initialize(bid = SecureRandom.urlsafe_base64(10), fields = {})
          @bid = bid
          @stored = fields.any?
          @parent_bid = @stored ? fields["parent"] : JobsBlock.current&.bid
          @description, @callback_queue = fields.values_at("description", "callback_queue")
          @depth = fields["depth"].to_i
          @linger = fields.fetch("linger", 86_400).to_i
          @tags = JSON.parse(fields.fetch("tags", "[]"))
          @callbacks = CallbackList.new(bid)
        end

        def stored? = @stored

        def change(name, value)
          value = send(:"checked_#{name}", value)
          Store.current.update(bid, name.to_s => field(value)) if stored?
          instance_variable_set(:"@#{name}", value)
        end

        def add_callback(callback)
          has_room = stored? ? store_callback(callback) : callbacks.add(callback)
          return if has_room

          raise Error, "Batch #{bid} takes at most #{CallbackList::MOST_FOR_AN_EVENT} callbacks for :#{callback.event}"
        end

        # At its first `jobs` block.
        def place_under(parent)
          raise Error, "Batch #{bid} must be filled inside the jobs block that made it" if parent_bid && !parent
          raise Error, "Batches nest at most #{DEEPEST} deep" if parent && parent.depth >= DEEPEST

          @parent = parent
          @parent_bid = parent&.bid
          @depth = parent ? parent.depth + 1 : 0
        end

        # It was made on a thread that has turned out not to be the parent's own.
        def leave_parent
          @parent_bid = nil
          place_under(nil)
        end

        # That block was given up before anything was stored.
        def take_out
          @fill = nil
          callbacks.forget_jobs
        end

        def note_queue(queue) = (@first_queue = queue if @first_queue.nil?)

        def make_callback_jobs = callbacks.make_jobs(queue_for_callbacks)

        # As `open_batch` in `src/features/batch/lua/fill.lua` reads it.
        def opening
          return { bid: } if stored?

          make_callback_jobs
          fields = { parent: parent_bid, depth:, description:, linger:, tags:, callback_queue: queue_for_callbacks }
          { bid:, fields: fields.compact.flat_map { |name, value| [name.to_s, field(value)] },
            callbacks: callbacks.jobs_by_event }
        end

        protected

        # An empty batch has no job to go by, and the app may have no worker for a queue named "default".
        def queue_for_callbacks
          callback_queue || @first_queue || @parent&.queue_for_callbacks ||
            (Core::Execution.current&.queue_name || Sidekiq.default_job_options["queue"]).to_s
        end

        private

        def checked_description(text) = text && short_text(:description, text.to_s)

        def checked_callback_queue(name)
          refuse :callback_queue, name, "a queue's name" unless (name in String | Symbol) && !name.empty?
          if callbacks.size.positive? && ![nil, name.to_s].include?(callbacks.queue)
            raise Error,
                  "The callbacks of batch #{bid} are bound for #{callbacks.queue}. Set callback_queue before jobs"
          end

          short_text(:callback_queue, name.to_s)
        end

        def checked_linger(seconds)
          is_valid = seconds.is_a?(Numeric) && (0..LINGER.end).cover?(seconds.to_f)
          refuse :linger, seconds, "seconds, up to 180 days" unless is_valid
          seconds.to_f.clamp(LINGER).ceil
        end

        def checked_tags(texts)
          refuse :tags, texts, "up to #{MOST_TAGS} strings" unless texts.is_a?(Array) && texts.size <= MOST_TAGS
          texts.map { short_text(:tags, _1.to_s) }
        end

        def store_callback(callback)
          entry = callback.entry(bid, callback_queue || Store.read(bid)["callback_queue"])
          entry.nil? || Store.current.add_callback(bid, entry)
        end

        def field(value) = value.is_a?(Array) ? JSON.generate(value) : value.to_s

        def short_text(name, text)
          raise ArgumentError, "#{name} of a batch is over #{LONGEST_TEXT} characters long" if text.size > LONGEST_TEXT

          text.encode("UTF-8", invalid: :replace, undef: :replace)
        end

        def refuse(name, value, accepted)
          raise ArgumentError, "#{name} of a batch is #{value.inspect}; it must be #{accepted}"
        end
      end
      private_constant :Definition
    end
  end
end
