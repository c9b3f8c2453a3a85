# frozen_string_literal: true

require_relative "encryption"

module Sidekiq
  module Oxide
    # A job as {Oxide.job} or {Oxide.search} has found it.
    class FoundJob
      # @return [Symbol] `:unsent`, `:scheduled`, `:queued`, `:waiting`, `:held`, `:running`, `:interrupted`,
      #   `:retrying` or `:dead`; the outcome with which it has ended; `:gone`, `:too_old` or `:unknown`
      attr_reader :state
      # @return [Hash] the job as Sidekiq has it, or what the history has kept of that
      attr_reader :item

      # The block gives the attempts.
      # @api private
      def initialize(state, item, whereabouts = nil, &attempts)
        @state = state
        @item = item
        @whereabouts = whereabouts
        @find_attempts = attempts
      end

      # @return [Boolean] false for `:unknown` and `:too_old`
      def found? = !(state in :unknown | :too_old)

      # @return [String]
      def jid = item["jid"]

      # @return [Boolean] whether this is its jid, or its Active Job's `job_id`
      def id?(id) = id == jid || id == Core::ActiveJobSupport.id(item)

      # @return [String, nil] for an Active Job, the wrapped class
      def class_name = Core::Payload.class_of(item)&.to_s

      # @return [String, nil]
      def queue = @whereabouts&.queue || item["queue"]

      # @return [Array] as they are stored, with a placeholder for an encrypted one
      def args
        return [] unless item["args"].is_a?(Array)

        all = item["encrypt"] ? Encryption::Arguments.shown(item) : item["args"]
        Array(Core::ActiveJobSupport.data(item.merge("args" => all))&.fetch("arguments", nil) || all)
      end

      # @return [Array<String>]
      def tags = Array(item["tags"])

      # @return [String, nil] the id of its batch
      def bid = item["oxide_batch"].to_s[/\A[^:]+/]

      # @return [String, nil] the id of the trace in which it was pushed
      def trace_id = item["traceparent"].to_s[/\A\h\h-(\h{32})-/, 1]

      # @return [Time, nil] when it is due, or when it ended
      def at = @whereabouts&.at

      # @return [String, nil] the identity of the process that has it, or that ended it
      def worker = @whereabouts&.worker

      # @return [String, nil] why it waits, or why an unknown job may have existed, as a sentence
      def reason = @reason ||= @whereabouts&.reason

      # @return [Progress, nil] of the attempt that is running, a second ago at most; or else of the last
      def progress = worker ? @whereabouts.progress : attempts.last&.progress

      # @return [Array<Attempt>] those that the history has, oldest first
      def attempts = @attempts ||= @find_attempts ? @find_attempts.call : []

      # @return [Hash]
      def to_h
        fields = %i[jid state class_name queue args tags bid trace_id at worker reason].to_h { [_1, public_send(_1)] }
        fields.merge(progress: progress&.to_h, attempts: attempts.map { _1.to_h.merge(progress: _1.progress&.to_h) })
      end

      # @return [String]
      def inspect = "#<#{self.class} #{[class_name, jid, state].compact.join(" ")}>"
    end
  end
end
