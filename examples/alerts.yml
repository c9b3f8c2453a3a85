# Prometheus alert rules for one fleet of sidekiq-oxide workers. The thresholds are starting points.
groups:
  - name: sidekiq-oxide
    interval: 1m
    rules:
      # The fleet's series come from whichever process is the sampler. In a crash loop each sample may have a new address,
      # with gaps between, and `increase` never sees two samples of one series. These rules join the samples into one
      # series, and carry its last value across a gap.
      - record: sidekiq:fleet_crashes:latest
        expr: max(max_over_time(sidekiq_oxide_fleet_crashes_total[2m])) or max(last_over_time(sidekiq:fleet_crashes:latest[1d])) or vector(0)

      - record: sidekiq:fleet_pills:latest
        expr: max(max_over_time(sidekiq_oxide_fleet_pills_total[2m])) or max(last_over_time(sidekiq:fleet_pills:latest[1d])) or vector(0)

      # The windows keep a change of sampler from starting the five minutes again.
      - alert: SidekiqQueueLatencyHigh
        expr: >-
          max by (queue) (max_over_time(sidekiq_queue_latency_seconds[2m])) > 300
          unless on (queue) max_over_time(sidekiq_oxide_queue_paused[2m]) == 1
        for: 5m
        labels: { severity: page }
        annotations: { summary: "The oldest job in {{ $labels.queue }} has waited over five minutes" }

      # A queue's latency leaves out the jobs that wait for a limit, such as those behind a stopped ordered key.
      - alert: SidekiqLimitLatencyHigh
        expr: max by (limit) (max_over_time(sidekiq_oxide_limit_latency_seconds[2m])) > 3600
        for: 5m
        labels: { severity: ticket }
        annotations: { summary: "A job has waited over an hour for the limit {{ $labels.limit }}" }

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

      # The gauge has waited for stuck_after already. The worker's log has each job's class, jid and backtrace.
      - alert: SidekiqJobStuck
        expr: sidekiq_oxide_stuck_jobs > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} has a stuck job; `sidekiq-oxide jobs --backtrace` shows where" }

      # The probes of such a process pass, though it takes no work.
      - alert: SidekiqAllThreadsStuck
        expr: sum without (capsule) (sidekiq_oxide_capsule_threads) <= sidekiq_oxide_stuck_jobs
        for: 2m
        labels: { severity: page }
        annotations: { summary: "Every thread of {{ $labels.instance }} is stuck" }

      - alert: SidekiqCapsuleSaturated
        expr: >-
          sum by (capsule) (avg_over_time(sidekiq_oxide_capsule_busy_threads[10m]))
          / sum by (capsule) (avg_over_time(sidekiq_oxide_capsule_threads[10m])) > 0.95
        for: 15m
        labels: { severity: ticket }
        annotations: { summary: "The {{ $labels.capsule }} capsule has had no thread to spare for 15 minutes" }

      - alert: SidekiqWorkerCrashed
        expr: increase(sidekiq:fleet_crashes:latest[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: A process died without shutting down }

      - alert: SidekiqCrashLoop
        expr: increase(sidekiq:fleet_crashes:latest[15m]) >= 3
        labels: { severity: page }
        annotations: { summary: Three or more processes have died in 15 minutes }

      - alert: SidekiqPoisonPill
        expr: increase(sidekiq:fleet_pills:latest[15m]) > 0
        labels: { severity: page }
        annotations: { summary: A job that kills its process was buried }

      # Only a process that forks its workers has this counter. Its log names the classes that grew each one most.
      - alert: SidekiqWorkersOutgrowMemory
        expr: increase(sidekiq_oxide_supervised_worker_exits_total{cause="memory"}[1h]) >= 6
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} has replaced six or more workers for max_memory in an hour" }

      - alert: SidekiqStuckWorkerReplaced
        expr: increase(sidekiq_oxide_supervised_worker_exits_total{cause="stuck"}[15m]) > 0
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} has replaced a worker whose job would not stop" }

      # The monitor fetches nothing by design, so leave its targets out if you run one.
      - alert: SidekiqFetchInactive
        expr: sidekiq_oxide_fetch_active == 0
        for: 10m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} takes no jobs through the reliable fetch" }

      # Web processes push too, so scrape them through MetricsApp.
      - alert: SidekiqJobsUnsent
        expr: sidekiq_oxide_unsent_jobs > 0
        for: 2m
        labels: { severity: page }
        annotations: { summary: "{{ $labels.instance }} holds jobs that it cannot send to Redis" }

      - alert: SidekiqOutboxStuck
        expr: max by (database) (sidekiq_oxide_outbox_oldest_age_seconds) > 60
        for: 1m
        labels: { severity: page }
        annotations: { summary: "The outbox of {{ $labels.database }} has committed jobs that do not reach Redis" }

      - alert: SidekiqReplicasMissing
        expr: sidekiq_oxide_replicas_missing > 0
        for: 10m
        labels: { severity: ticket }
        annotations: { summary: "{{ $labels.instance }} goes on without Redis's replicas, so a failover can lose or repeat work" }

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
