# frozen_string_literal: true

module Sidekiq
  module Oxide
    module Pausing
      # Why a pause may not do what was meant.
      module PauseWarnings
        class << self
          def for_queue(name)
            workers = WorkerFetches.new
            ignoring = workers.ignoring_queue(name)
            if ignoring.any?
              ["#{name.inspect} is paused, but not for workers without this gem's fetch: " \
               "#{WorkerFetches.list(ignoring)}"]
            elsif workers.serve?(name) || STORE.current.queue?(name)
              []
            else
              ["there is no queue #{name.inspect}, and no worker serves one. It is paused in case it comes"]
            end
          end

          def for_class(name)
            ignoring = WorkerFetches.new.without_own_fetch
            if ignoring.any?
              ["#{name} is paused, but not for workers without this gem's fetch: #{WorkerFetches.list(ignoring)}"]
            elsif mailer?(name)
              ["if #{name} is a mailer, its mail goes on. Pause the job that delivers it, which is usually " \
               "ActionMailer::MailDeliveryJob"]
            elsif unknown_class?(name)
              ["no worker has a class #{name}, and no recent job has that name. It is paused in case one comes"]
            else
              []
            end
          end

          def mailer?(name) = name.end_with?("Mailer") || STORE.current.mailer?(name)

          def unknown_class?(name) = !STORE.current.class?(name)
        end
      end
    end
  end
end
