# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # What is typed in the search box: any text, and criteria such as `class:ChargeJob` or `tag:"two words"`.
      class SearchBox
        CRITERION = /(?<!\S)(class|arg|key|tag|queue|state):(?:"([^"]+)"|(\S+))/

        def initialize(typed)
          typed = String.new(typed, encoding: "UTF-8").scrub
          pairs = typed.scan(CRITERION).map { |name, *values| [name.to_sym, values.compact.first] }
          @repeated = pairs.map(&:first).tally.find { |_, count| count > 1 }&.first
          text = typed.gsub(CRITERION, "").strip
          @criteria = { **pairs.to_h, text: (text unless text.empty?) }.compact
        end

        # Nil unless that is all there is.
        def only_text = (@criteria[:text] if @criteria.one?)

        # Raises ArgumentError with what is wrong.
        def search
          raise ArgumentError, "#{@repeated}: can be given only once" if @repeated
          raise ArgumentError, "there is nothing to search for" if @criteria.empty?

          Finding::Search.new(Finding::Criteria.typed(@criteria))
        end

        def without_secrets = Finding::Criteria.without_secrets(@criteria)
      end
    end
  end
end
