# frozen_string_literal: true

require "forwardable"

module Sidekiq
  module Oxide
    module Web
      # What a form posts to. A subclass's `perform` does the work and tells the result, which the next page shows.
      # Access has asked the app's policy by then, and records the action afterwards.
      class Action
        extend Forwardable

        # Fields that say nothing of what is acted on.
        PLUMBING = %w[authenticity_token back do].freeze
        # Routers and servers commonly end a request at 30 s, and the user would then hear nothing.
        MOST_SECONDS = 20

        class << self
          # Its names for the policy and the audit. Among several, the form's field "do" chooses.
          def does(*names) = @names = names

          def names = @names || [:change]

          def form(params, **) = Access::Form.new(names.find { _1.name == params["do"] } || names.first, nil)
        end

        def initialize(request)
          @request = request
        end

        def call
          audit.subject = subject
          perform
          request.redirect(request.origin("oxide"))
        end

        private

        attr_reader :request

        def_delegators :request, :required, :choice, :audit

        # For the audit. An action whose fields may hold a job's arguments must have its own.
        def subject = request.fields.except(*PLUMBING).map { _1.join(" ") }.join(", ")

        # A success adds its `count`, or else one, to what the audit says was changed.
        def tell(level, key, **values)
          audit.count += values.fetch(:count, 1) if level == "success"
          request.tell(level, key, **values)
        end
      end
    end
  end
end
