# frozen_string_literal: true

require_relative "batch/callback_start"
require_relative "batch/feature"
require_relative "checkpoints"
require_relative "cron"
require_relative "drain"
require_relative "debounce"
require_relative "encryption"
require_relative "ending"
require_relative "expiry"
require_relative "history"
require_relative "job_end_hooks"
require_relative "job_waiter/feature"
require_relative "leader"
require_relative "limiter/feature"
require_relative "limits"
require_relative "operator_retry"
require_relative "outbox/feature"
require_relative "pausing"
require_relative "plugins"
require_relative "progress_reports"
require_relative "queued_jobs"
require_relative "reliable_push"
require_relative "replicas"
require_relative "report_after"
require_relative "rerun"
require_relative "running"
require_relative "sizing"
require_relative "snooze/feature"
require_relative "telemetry"
require_relative "time_slice"
require_relative "tracing"
require_relative "trim"
require_relative "unique"

module Sidekiq
  module Oxide
    # Every feature, in the order in which their steps run. Core::Features says what the steps are.
    module Features
      Core::Features.list = [
        Cron,
        Telemetry,
        JobWaiter::Feature,
        Batch::Feature,
        QueuedJobs,
        Ending,
        OperatorRetry,
        Expiry,
        Running,
        Limits,
        Limits::Order,
        Debounce,
        Unique,
        Rerun,
        Batch::CallbackStart,
        Replicas,
        Checkpoints,
        Limiter::Feature,
        Snooze::Feature,
        ReportAfter,
        Encryption,
        Tracing,
        Outbox::Feature,
        ReliablePush,
        Pausing,
        Leader,
        TimeSlice,
        Sizing,
        Trim,
        Drain,
        ProgressReports,
        History,
        JobEndHooks,
        Plugins
      ]
    end
    private_constant :Features
  end
end
