# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Web
      # A page that asks before an action. Sidekiq's own way needs its script, and without that it asks nothing.
      # A subclass has the `question`, its `consequence`, the `facts` to decide by, and the `answer` that goes ahead.
      class Question < Page
        # The key of the button's text, and what it posts.
        Answer = Data.define(:key, :path, :fields)

        # A question's path lies under that of its action, and its query has the fields that say which.
        def self.allowed?(request, path, query) = request.may_post?(File.dirname(path), query)

        def call = Question.allowed?(request, request.here[/[^?]*/], request.fields) ? super : raise(Request::Refused)

        private

        def template = :question
      end
    end
  end
end
