# frozen_string_literal: true

require_relative "../places"
require_relative "argument"
require_relative "key"

module Sidekiq
  module Oxide
    module Finding
      # What a search asks for. Redis and the crate narrow the jobs down by their text, and this has the last word.
      class Criteria
        NAMES = %i[class arg key tag queue text state].freeze
        # The outcomes after which a job does not go on.
        ENDED = %i[succeeded skipped discarded cancelled deleted duplicate replaced].freeze
        # An unsent job is in the outbox.
        STORED = [:unsent, *Places::STATES].freeze
        PENDING = [:unsent, *Places::PENDING].freeze
        STATES = [*STORED, *ENDED, :gone].freeze
        # Each can be a job's argument.
        SECRET = %i[arg key text].freeze
        # No JSON encoder escapes these.
        VERBATIM = /[\w .:@-]+/
        # A mail has its mailer and its action as two arguments, so no job's text has "UserMailer#welcome".
        MAILER_OF_ACTION = /\A[A-Z][^#]*(?=#.)/

        # A nil is refused, since a search that lacks a criterion would find, and cancel, too much.
        def self.text(value, name, accepted = "text")
          text = String.new(value.to_s, encoding: "UTF-8") if value in String | Symbol | Numeric | Module
          return text if text&.valid_encoding? && !text.empty?

          raise ArgumentError, "#{name} is #{value.inspect[0, 100]}; it must be #{accepted}"
        end

        # From what a person has typed, where an argument may be NAME=VALUE.
        def self.typed(given)
          name, value = given[:arg].to_s.scrub.match(/\A(\w+)=([^=].*)\z/m)&.captures
          new(name ? given.merge(arg: { name => value }) : given)
        end

        # For the audit.
        def self.without_secrets(given)
          given.map { |name, value| "#{name} #{SECRET.include?(name) ? "[FILTERED]" : value}" }.join(", ")
        end

        attr_reader :states, :key, :is_empty

        def initialize(given)
          unknown = (given.keys - NAMES).first
          raise ArgumentError, "search takes #{NAMES.join(", ")}; not #{unknown.inspect}" if unknown

          @is_empty = given.empty?
          @class, @tag, @queue, @text = %i[class tag queue text].map { Criteria.text(given[_1], _1) if given.key?(_1) }
          @arguments = given.key?(:arg) ? arguments_in(given[:arg]) : []
          @key = key_in(given[:key]) if given.key?(:key)
          @states = given.key?(:state) ? states_in(given[:state]) : STATES
          @text_as_argument = @text && Argument.new(@text)
          @text_as_key = @text && Key.new(@text)
        end

        # For the history: groups of values, of which a record has one each.
        def terms
          outcomes = states.map(&:name) unless states.include?(:gone)
          text = [*@text_as_argument.terms, *@text[MAILER_OF_ACTION], *@text_as_key.digests] if @text
          [*common_terms, text, key&.digests, outcomes].compact
        end

        # The id that a job may be found by, which the history indexes apart.
        def id = @text

        # For a scan: groups of texts, of which a payload has one each.
        def needles(places)
          text = @text_as_argument.terms if @text && places.none? { @text_as_key.in_list?(list_of(_1)) }
          groups = [*common_terms, text].compact.map { |terms| terms.map { _1.scan(VERBATIM).max_by(&:size) } }
          groups.select(&:all?)
        end

        def possible_in?(place)
          return false if @queue && place.queue && place.queue != @queue

          # A line's name has only one of its jobs' keys.
          key.nil? || list_of(place).nil? || place.name.start_with?(Limits::Order::LINE) || key.in_list?(place.name)
        end

        def met_by_stored?(stored)
          list = -> { stored.wait_list || key.list_for(stored.job) }
          met_by?(stored.job, stored.queue, @text_as_key&.in_list?(list_of(stored.place))) &&
            (key.nil? || key.in_list?(list.call))
        end

        def met_by_record?(job)
          met_by?(job, job["queue"], @text_as_key&.in_record?(job)) && (key.nil? || key.in_record?(job))
        end

        private

        def common_terms
          [*[@class&.then { _1[MAILER_OF_ACTION] || _1 }, @tag].compact.map { [_1] }, *@arguments.map(&:terms)]
        end

        def list_of(place) = (place.name if place.kind == "wait_list" && !place.name.start_with?("?"))

        def met_by?(job, queue, has_text_as_key)
          classes = Values.classes(job)
          tags = [*job["tags"]].map(&:to_s)
          return false unless named_so?(classes, tags, queue)

          wanted = @arguments
          is_text_met = @text.nil? || has_text_as_key || (classes + tags + Values.ids(job)).include?(@text)
          wanted += [@text_as_argument] unless is_text_met
          wanted.empty? || Values.of(job).then { |values| wanted.all? { _1.among?(values) } }
        end

        def named_so?(classes, tags, queue)
          [nil, *classes].include?(@class) && [nil, *tags].include?(@tag) && [nil, queue].include?(@queue)
        end

        def key_in(given) = given.nil? ? raise(ArgumentError, "key is nil; it must be a key") : Key.new(given)

        def arguments_in(given)
          return [Argument.new(given)] unless given.is_a?(Hash) && given.any?

          given.map { |name, value| Argument.new(value, name) }
        end

        def states_in(given)
          states = Array(given).map { _1.to_s.to_sym }.flat_map { _1 == :pending ? PENDING : _1 }
          return states if states.any? && (states - STATES).empty?

          raise ArgumentError, "state is #{given.inspect[0, 100]}; it must be pending, #{STATES.join(", ")}, or a list"
        end
      end
    end
  end
end
