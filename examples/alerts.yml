# Prometheus alert rules for sidekiq-oxide. The thresholds are starting points.
groups:
  - name: sidekiq-oxide
    rules:
      - alert: SidekiqQueueLatencyHigh
        expr: max by (queue) (sidekiq_queue_latency_seconds) > 300 unless on (queue) sidekiq_oxide_queue_paused == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The oldest job in {{ $labels.queue }} has waited over five minutes" }

      - alert: SidekiqQueuesNotSampled
        expr: absent(sidekiq_jobs_dead_count)
        for: 5m
        labels: { severity: page }
        annotations: { summary: No process is reporting the queues }

      - alert: SidekiqJobsFailing
        expr: sum by (worker) (rate(sidekiq_jobs_failed_total[10m])) / sum by (worker) (rate(sidekiq_jobs_executed_total[10m])) > 0.1
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "Over a tenth of {{ $labels.worker }} attempts fail" }

      - alert: SidekiqWorkerCrashed
        expr: sum(increase(sidekiq_oxide_recoveries_total[15m])) > 0
        labels: { severity: ticket }
        annotations: { summary: Jobs were recovered from a dead process }

      - alert: SidekiqPoisonPill
        expr: sum(increase(sidekiq_oxide_pills_total[15m])) > 0
        labels: { severity: page }
        annotations: { summary: A job that kills its process was buried }

      # The monitor fetches nothing by design, so leave its targets out if you run one.
      - alert: SidekiqFetchInactive
        expr: sidekiq_oxide_fetch_active == 0
        for: 10m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} takes no jobs through the reliable fetch" }

      - alert: SidekiqSchedulerStalled
        expr: sidekiq_scheduler_poll_age_seconds > 60
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The scheduler of {{ $labels.instance }} has stopped" }

      # Two minutes also suits sidekiq-cron's poller, which can pause for one.
      - alert: SidekiqCronStalled
        expr: min(sidekiq_cron_poll_age_seconds) > 120
        for: 1m
        labels: { severity: page }
        annotations: { summary: No cron poller is reaching Redis }

      - alert: SidekiqCronGone
        expr: absent(sidekiq_cron_poll_age_seconds) and on () count(last_over_time(sidekiq_cron_poll_age_seconds[1d]))
        for: 5m
        labels: { severity: page }
        annotations: { summary: No process hosts the cron poller any more }

      - alert: SidekiqCronOverdue
        expr: min by (name) (sidekiq_cron_overdue_seconds) > 120
        labels: { severity: page }
        annotations: { summary: "Cron entry {{ $labels.name }} should have been enqueued by now" }
