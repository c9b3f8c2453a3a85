# frozen_string_literal: true

require_relative "middleware"
require_relative "../core/inline_execution"

module Sidekiq
  module Oxide
    module Encryption
      # The server middleware of a process that has the gem off, where no feature's step runs.
      #
      # `Rails.error` and a new thread know an encrypted job by its execution, which nothing else makes there. This one
      # has only the option, so that no other feature finds anything in it.
      class WhenOff
        def call(instance, job, queue, &)
          return yield unless Encryption.wanted_by?(job)

          execution = Core::InlineExecution.new(nil, job.slice("encrypt"), queue)
          execution.run { Middleware.new.call(instance, job, queue, &) }
        end
      end
    end
  end
end
