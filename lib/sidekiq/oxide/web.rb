# frozen_string_literal: true

require "digest"
require "sidekiq/web"
require "time"

require_relative "../oxide"
require_relative "access"
require_relative "cron/control"
require_relative "failures"
require_relative "web/html"
require_relative "web/lasting_token"
require_relative "web/wording"
require_relative "web/request"
require_relative "web/route"
require_relative "web/templates"
require_relative "web/elements"
require_relative "web/paged"
require_relative "web/search_box"
require_relative "web/table"
require_relative "web/chart"
require_relative "web/page"
require_relative "web/question"
require_relative "web/action"

Dir.glob("web/{readers,pages,actions}/*.rb", base: __dir__).each { require_relative _1 }

module Sidekiq
  module Oxide
    # The "Oxide" tab of Sidekiq's Web UI. Requiring this file adds it.
    module Web
      ROOT = File.join(__dir__, "web")
      # Browsers keep it for a day, so each version has an address of its own.
      STYLESHEET = "oxide/css/oxide.css".then { "#{_1}?#{Digest::SHA256.file("#{ROOT}/assets/#{_1}").hexdigest[0, 8]}" }
      SCRIPT = File.read("#{ROOT}/steady.js").freeze

      # A name travels in the query or the form, since it may contain anything that a path cannot.
      PAGES = {
        "/oxide" => Pages::OverviewPage,
        "/oxide/recovery" => Pages::RecoveryPage,
        "/oxide/find" => Pages::FindPage,
        "/oxide/find/cancel" => Pages::CancelFoundQuestion,
        "/oxide/job" => Pages::JobPage,
        "/oxide/job/cancel" => Pages::CancelAnyJobQuestion,
        "/oxide/process" => Pages::ProcessPage,
        "/oxide/running" => Pages::RunningPage,
        "/oxide/running/job" => Pages::RunningJobPage,
        "/oxide/running/cancel" => Pages::CancelQuestion,
        "/oxide/failures" => Pages::FailuresPage,
        "/oxide/failures/group" => Pages::FailureGroupPage,
        "/oxide/failures/confirm" => Pages::FailuresQuestion,
        "/oxide/queues" => Pages::QueuesPage,
        "/oxide/batches" => Pages::BatchesPage,
        "/oxide/batches/confirm" => Pages::BatchQuestion,
        "/oxide/batches/:bid" => Pages::BatchPage,
        "/oxide/limits" => Pages::LimitsPage,
        "/oxide/costs" => Pages::CostsPage,
        "/oxide/audit" => Pages::AuditPage,
        "/oxide/cron" => Pages::CronPage,
        "/oxide/cron/disable" => Pages::DisableCronQuestion
      }.freeze
      ACTIONS = {
        "/oxide/find" => Actions::CancelFound,
        "/oxide/job" => Actions::CancelJob,
        "/oxide/running" => Actions::CancelJob,
        "/oxide/failures" => Actions::ChangeFailures,
        "/oxide/queues" => Actions::PauseQueue,
        "/oxide/limits" => Actions::ChangeHead,
        "/oxide/batches" => Actions::ChangeBatch,
        "/oxide/classes" => Actions::PauseClass,
        "/oxide/cron" => Actions::ChangeCron
      }.freeze

      def self.registered(app)
        PAGES.each { |path, page| app.get(path) { Route.serve(page, Request.new(self)) } }
        ACTIONS.each { |path, action| app.post(path) { Route.serve(action, Request.new(self)) } }
        Access.routes.update(ACTIONS)
        # Sidekiq's pages link a job to this path. Where another gem has batches, those jobs and the path are its own.
        app.get("/batches/:bid") { redirect "#{root_path}oxide/#{current_path}" } unless defined?(Sidekiq::Batch)
      end

      Sidekiq::Web::CsrfProtection.prepend(LastingToken) if defined?(Sidekiq::Web::CsrfProtection)
      Core::Compat.register_web(self, name: "oxide", tab: "Oxide", root_dir: ROOT)
    end
    private_constant :Web
  end
end
