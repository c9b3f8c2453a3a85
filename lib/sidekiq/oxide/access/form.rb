# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Access
      # What a request would do. `action` is what the app's policy is asked about. `effect` is called just before the
      # request is served, and returns its subject and count for the audit, unless its own code fills those in.
      Form = Data.define(:action, :effect)
      Form::VIEW = Form.new(:view, nil)
    end
  end
end
