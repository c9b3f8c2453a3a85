# frozen_string_literal: true

require "sidekiq/web"

require_relative "audit"
require_relative "access/buttons"
require_relative "access/form"
require_relative "access/guard"
require_relative "access/notice"
require_relative "access/sidekiq_forms"
require_relative "access/visitor"

module Sidekiq
  module Oxide
    # Who may do what in the Web UI, on Sidekiq's own pages, this gem's and any other's. Loading this file puts the
    # guard in place, with or without the Oxide tab.
    module Access
      # Some gems change things on a GET, as sidekiq-unique-jobs deletes its locks.
      CHANGING_LINK = %r{/(delete|delete_all|enqueue|toggle|toggle-all)\z}

      class << self
        # The block given to Oxide.authorize, if any.
        attr_accessor :policy

        # By route. Each one's `form(params)` says what a request with those parameters would do.
        def routes = @routes ||= SidekiqForms::ROUTES.dup

        # Sidekiq's own router reads the path, so that no spelling of it is one thing here and another there.
        def form_for(request)
          route, segments = Core::Compat.web_route(request.env)
          other = Form.new(:change, -> { [request.path_info, nil] })
          return CHANGING_LINK.match?(route) ? other : Form::VIEW if request.get? || request.head?

          routes[route]&.form(request.params, **segments) || other
        end
      end

      Core::Compat.web_application.prepend(Guard::Patch)
    end
    private_constant :Access
  end
end
