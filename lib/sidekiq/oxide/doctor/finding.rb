# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Doctor
      # One thing to change. `check` names its kind, `problem` is what was found and why it matters, and `remedy` is
      # what to do.
      Finding = Data.define(:check, :loses_jobs, :problem, :remedy) do
        def self.loss(check, problem, remedy) = new(check, true, problem, remedy)

        def self.advice(check, problem, remedy) = new(check, false, problem, remedy)
      end
    end
  end
end
