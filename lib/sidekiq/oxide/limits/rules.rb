# frozen_string_literal: true

require_relative "key_arguments"
require_relative "key_text"
require_relative "order"
require_relative "place"
require_relative "secret_keys"

module Sidekiq
  module Oxide
    module Limits
      # A class's limits and fair key. It names the wait list of each job,
      # as `src/features/limits/lua/wait_lists.lua` reads it.
      class Rules
        # Stands for the keys of a job that the classifier could not find. The thread that takes it tries again.
        UNCLASSIFIED = "?"
        LIMIT_IN_LIST = %r{(?<=\|)[^/]+/\d+/?}

        # `ordered` is the limit that has that option, if any.
        attr_reader :limits, :fair_key, :ordered

        def initialize(limits = [], fair_key = nil)
          @limits = limits.freeze
          @fair_key = fair_key
          @ordered = limits.find(&:ordered?)
          @keyed = !fair_key.nil? || limits.any? { _1.key || _1.size_block }
        end

        NONE = new

        def self.of(job_class) = job_class.is_a?(Macros) ? job_class.sidekiq_oxide_rules : NONE

        def none? = equal?(NONE)

        # Whether any of the app's blocks must run for a job.
        def keyed? = @keyed

        def rate? = limits.any?(&:rate?)

        # Takes the `key` of a Snooze.
        def limit_for_snooze(key)
          candidates = key == true ? limits : limits.select { _1.name == key }
          candidates.find(&:ordered?) || candidates.find(&:key) || candidates.first
        end

        def with_limit(limit) = Rules.new([*limits.reject { _1.id == limit.id }, limit], @fair_key)

        def with_fair_key(key) = Rules.new(limits, key)

        # A class's own rules with those that it inherits, which can grow later. The result is the same object until
        # they do, since the classifier tells a change by that.
        def under(inherited)
          return self if inherited.none?

          base, merged = @under
          return merged if base.equal?(inherited)

          merged = limits.reduce(inherited.with_fair_key(fair_key || inherited.fair_key), :with_limit)
          (@under = [inherited, merged]).last
        end

        # The job's Place. It runs the app's blocks, which may raise. A job's hash is disposable if `perform` will not
        # get it.
        def wait_list(job, disposable: false)
          arguments = KeyArguments.new(job, disposable:) if keyed?
          place = Place.new(KeyText::NONE, encoding: Encoding::UTF_8)
          add_fair_key(place, arguments, job) if fair_key
          named.each do |limit, id|
            semaphore = limit.key ? id + key_text(limit.key, id, arguments, job, place) : id
            add_size(place, limit, semaphore, arguments) if limit.size_block
            place << (limit.equal?(ordered) ? " #{Order::LINE}" : "|") << semaphore
          end
          place
        end

        # The Place of all the class's jobs, if it has no block that could tell them apart.
        def only_list = (@only_list ||= wait_list({}).freeze unless keyed?)

        # What Redis takes for a job that is to wait in this place.
        def destination(job, place) = ordered ? Order.mark(job, ordered, place) : place

        # The same, for one whose keys were not found.
        def unclassified = ordered ? Order::UNSORTED : UNCLASSIFIED

        # False if a limit was deployed or removed after the job had joined this list.
        def met_by?(list)
          return false if list.nil? || list == UNCLASSIFIED || list.include?(Order::LINE) == ordered.nil?
          return true if list == only_list

          list.scan(LIMIT_IN_LIST).sort! == (@sorted_ids ||= named.map(&:last).sort)
        end

        # Whether a key block gave nil for this list.
        def lacks_key?(list) = list.count(KeyText::NONE) > (fair_key ? 0 : 1)

        private

        # Each limit with its id, and the ordered one last.
        def named = @named ||= [*limits - [ordered], *ordered].map { [_1, _1.id] }

        # Jobs that only have a limit share the turn of the nil key, so a note tells whether there is such a key.
        def add_fair_key(place, arguments, job)
          place.replace(key_text(fair_key, Limits::SecretKeys::FAIR, arguments, job, place))
          place.note("text:#{KeyText::NONE}", "") if place == KeyText::NONE
        end

        def add_size(place, limit, semaphore, arguments)
          place.note("size:#{semaphore}", limit.checked_size(arguments.key_from(limit.size_block) { 1 }))
        end

        def key_text(block, id, arguments, job, place)
          salt = Limits::SecretKeys.salt_for(job, id)
          key = arguments.key_from(block) { |missing| return KeyText.of_missing(missing, salt) }
          KeyText.of(key, salt) { |digest, text| place.note("text:#{digest}", text) }
        end
      end
    end
  end
end
