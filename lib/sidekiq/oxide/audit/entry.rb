# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Audit
      # One action, which its code fills in as it goes. `count` is of the jobs, queues or entries that it has changed.
      class Entry
        LONGEST_TEXT = 400

        attr_accessor :action, :subject, :count
        attr_writer :stopped_by

        # `via` is "web" or "command", and `from` the browser's address or the command's host.
        def initialize(who:, via:, from:, action:, subject: nil)
          @who = who
          @via = via
          @from = from
          @action = action
          @subject = subject
          @count = 0
          @at = Time.now.to_f
        end

        # Whether it ended before it had begun, as on wrong input or the answer "no".
        def declined? = count&.zero? && @stopped_by.is_a?(Error) && !@stopped_by.is_a?(RedisError)

        # Of an error only the class is kept, since its message may quote a job.
        def to_h
          texts = { who: @who, via: @via, from: @from, action:, subject:, stopped_by: @stopped_by&.class }
          { at: @at, **texts.transform_values { text(_1) }, count: }.transform_keys(&:name)
        end

        def to_s = to_h.except("at").compact.map { |name, value| "#{name}=#{JSON.generate(value)}" }.join(" ")

        private

        def text(value)
          text = String.new(value.to_s, encoding: "UTF-8").scrub
          return if text.empty?

          text.size > LONGEST_TEXT ? "#{text[0, LONGEST_TEXT]}..." : text
        end
      end
    end
  end
end
