# frozen_string_literal: true

require "digest"

module Sidekiq
  module Oxide
    class Batch
      # One of {Batch#steps}. It is a child batch, whose success calls the next step in a callback.
      class Step
        class << self
          # The first step, once all have been checked.
          def first_of(target, names, options)
            unless names.is_a?(Array) && names.any? && names.all? { _1 in Symbol | String }
              raise ArgumentError, "the steps of a batch are #{names.inspect[0, 200]}; they must be a list of methods"
            end

            first, = names.map { Callback.describe(:success, "#{target}##{_1}", options) }
            new(first.target, names.drop(1).map(&:to_s), first.options)
          end
        end

        # `target` is "Class#method", and `later` has the methods of the steps after it.
        def initialize(target, later, options)
          @class_name, @name = target.split("#")
          @later = later
          @options = options
        end

        # In the callback of the step before it. That may run twice, so the new batch's id follows from that step's.
        def follow(status)
          bid = ::Digest::SHA256.hexdigest(status.bid)[0, 20]
          return if Store.current.read(bid)

          parent = Store.current.read(status.parent_bid)
          if parent.nil? || parent["deleted"] || parent["cancelled_at"]
            return Core::Report.info("step #{@name} is left out, as batch #{status.parent_bid} is cancelled or gone")
          end

          Batch.new(status.parent_bid).then { |batch| batch.jobs { fill(batch, Definition.new(bid)) } }
        end

        # Inside the parent's `jobs` block.
        def fill(parent, definition = Definition.new)
          definition.change(:description, @name)
          definition.change(:callback_queue, parent.callback_queue) if parent.callback_queue
          definition.add_callback(next_step) if @later.any?
          JobsBlock.new(definition, nil).run { Object.const_get(@class_name).new.public_send(@name, @options) }
        end

        private

        def next_step
          Callback.describe(:success, "#{@class_name}##{@later.first}", @options).with(later_steps: @later.drop(1))
        end
      end
      private_constant :Step
    end
  end
end
