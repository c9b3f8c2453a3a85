# promtool test rules examples/alerts_test.yml
# Unless a test has a name, its alert is silent at 10 minutes, and fires at 35.
rule_files: [alerts.yml]

tests:
  - interval: 1m
    input_series:
      - { series: 'sidekiq_queue_latency_seconds{queue="mail"}', values: 0x10 400x30 }
      - { series: 'sidekiq_queue_latency_seconds{queue="held"}', values: 900x40 }
      - { series: 'sidekiq_oxide_queue_paused{queue="held"}', values: 1x40 }
    alert_rule_test:
      - { alertname: SidekiqQueueLatencyHigh, eval_time: 10m }
      - alertname: SidekiqQueueLatencyHigh
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page, queue: mail }
            exp_annotations: { summary: The oldest job in mail has waited over five minutes }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_limit_latency_seconds{limit="hooks"}', values: 900x10 4000x30 }
    alert_rule_test:
      - { alertname: SidekiqLimitLatencyHigh, eval_time: 10m }
      - alertname: SidekiqLimitLatencyHigh
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, limit: hooks }
            exp_annotations: { summary: A job has waited over an hour for the limit hooks }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_jobs_dead_count', values: 0x10 stale }
    alert_rule_test:
      - { alertname: SidekiqQueuesNotSampled, eval_time: 10m }
      - alertname: SidekiqQueuesNotSampled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No process is reporting the queues }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_jobs_failed_total{worker="Charge"}', values: 0x10 5+5x30 }
      - { series: 'sidekiq_jobs_executed_total{worker="Charge"}', values: 0+10x41 }
    alert_rule_test:
      - { alertname: SidekiqJobsFailing, eval_time: 10m }
      - alertname: SidekiqJobsFailing
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, worker: Charge }
            exp_annotations: { summary: Over a tenth of Charge attempts fail }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_stuck_jobs{instance="a"}', values: 0x20 5x20 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="default", instance="a"}', values: 5x41 }
      - { series: 'sidekiq_oxide_stuck_jobs{instance="b"}', values: 0x20 5x20 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="default", instance="b"}', values: 5x41 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="mail", instance="b"}', values: 1x41 }
    alert_rule_test:
      - { alertname: SidekiqJobStuck, eval_time: 10m }
      - alertname: SidekiqJobStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, instance: a }
            exp_annotations: { summary: "a has a stuck job; `sidekiq-oxide jobs --backtrace` shows where" }
          - exp_labels: { severity: ticket, instance: b }
            exp_annotations: { summary: "b has a stuck job; `sidekiq-oxide jobs --backtrace` shows where" }
      - { alertname: SidekiqAllThreadsStuck, eval_time: 10m }
      - alertname: SidekiqAllThreadsStuck
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: Every thread of a is stuck }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_supervised_worker_exits_total{cause="memory", instance="a"}', values: 0x20 1+1x19 }
      - { series: 'sidekiq_oxide_supervised_worker_exits_total{cause="memory", instance="b"}', values: 0x20 1x19 }
      - { series: 'sidekiq_oxide_supervised_worker_exits_total{cause="stuck", instance="a"}', values: 0x40 }
      - { series: 'sidekiq_oxide_supervised_worker_exits_total{cause="stuck", instance="b"}', values: 0x25 1x14 }
    alert_rule_test:
      - { alertname: SidekiqWorkersOutgrowMemory, eval_time: 10m }
      - alertname: SidekiqWorkersOutgrowMemory
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, cause: memory, instance: a }
            exp_annotations: { summary: a has replaced six or more workers for max_memory in an hour }
      - { alertname: SidekiqStuckWorkerReplaced, eval_time: 10m }
      - alertname: SidekiqStuckWorkerReplaced
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, cause: stuck, instance: b }
            exp_annotations: { summary: b has replaced a worker whose job would not stop }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_capsule_busy_threads{capsule="mail", instance="a"}', values: 1x5 5x35 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="mail", instance="a"}', values: 5x41 }
      - { series: 'sidekiq_oxide_capsule_busy_threads{capsule="default", instance="a"}', values: 5x41 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="default", instance="a"}', values: 5x41 }
      - { series: 'sidekiq_oxide_capsule_busy_threads{capsule="default", instance="b"}', values: 2x41 }
      - { series: 'sidekiq_oxide_capsule_threads{capsule="default", instance="b"}', values: 5x41 }
    alert_rule_test:
      - { alertname: SidekiqCapsuleSaturated, eval_time: 10m }
      - alertname: SidekiqCapsuleSaturated
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket, capsule: mail }
            exp_annotations: { summary: The mail capsule has had no thread to spare for 15 minutes }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_fleet_crashes_total', values: 0x25 1x15 }
    alert_rule_test:
      - { alertname: SidekiqWorkerCrashed, eval_time: 10m }
      - alertname: SidekiqWorkerCrashed
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: A process died without shutting down }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_fleet_pills_total', values: 0x25 1x15 }
    alert_rule_test:
      - { alertname: SidekiqPoisonPill, eval_time: 10m }
      - alertname: SidekiqPoisonPill
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: A job that kills its process was buried }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_fetch_active{instance="a"}', values: 1x5 0x35 }
    alert_rule_test:
      - { alertname: SidekiqFetchInactive, eval_time: 10m }
      - alertname: SidekiqFetchInactive
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: a takes no jobs through the reliable fetch }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_scheduler_poll_age_seconds{instance="a"}', values: 0x10 60+60x30 }
    alert_rule_test:
      - { alertname: SidekiqSchedulerStalled, eval_time: 10m }
      - alertname: SidekiqSchedulerStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page, instance: a }
            exp_annotations: { summary: The scheduler of a has stopped }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_cron_poll_age_seconds{instance="a"}', values: 0+60x41 }
      - { series: 'sidekiq_cron_poll_age_seconds{instance="b"}', values: 1x10 60+60x30 }
    alert_rule_test:
      - { alertname: SidekiqCronStalled, eval_time: 10m }
      - alertname: SidekiqCronStalled
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No cron poller is reaching Redis }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_cron_poll_age_seconds', values: 1x10 stale }
    alert_rule_test:
      - { alertname: SidekiqCronGone, eval_time: 10m }
      - alertname: SidekiqCronGone
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: No process hosts the cron poller any more }

  - interval: 1m
    input_series:
      - { series: 'sidekiq_cron_overdue_seconds{name="digest"}', values: 0x10 60+60x30 }
    alert_rule_test:
      - { alertname: SidekiqCronOverdue, eval_time: 10m }
      - alertname: SidekiqCronOverdue
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page, name: digest }
            exp_annotations: { summary: Cron entry digest should have been enqueued by now }

  - name: a worker that keeps restarting is scraped once at each address, and never at an evaluation
    interval: 20s
    input_series:
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="a"}', values: 0x30 stale }
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="b"}', values: _x70 1 stale }
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="c"}', values: _x79 2 stale }
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="d"}', values: _x88 3 stale }
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="e"}', values: _x97 4 stale }
      - { series: 'sidekiq_oxide_fleet_pills_total{instance="a"}', values: 0x30 stale }
      - { series: 'sidekiq_oxide_fleet_pills_total{instance="e"}', values: _x97 1 stale }
    alert_rule_test:
      - { alertname: SidekiqCrashLoop, eval_time: 28m }
      - alertname: SidekiqCrashLoop
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: Three or more processes have died in 15 minutes }
      - { alertname: SidekiqPoisonPill, eval_time: 32m }
      - alertname: SidekiqPoisonPill
        eval_time: 35m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: A job that kills its process was buried }
      - { alertname: SidekiqCrashLoop, eval_time: 50m }
      - { alertname: SidekiqPoisonPill, eval_time: 50m }

  - name: a pill is seen after two hours without a sample
    interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_fleet_pills_total{instance="a"}', values: 4x30 stale }
      - { series: 'sidekiq_oxide_fleet_pills_total{instance="b"}', values: _x150 5x10 }
    alert_rule_test:
      - { alertname: SidekiqPoisonPill, eval_time: 149m }
      - alertname: SidekiqPoisonPill
        eval_time: 151m
        exp_alerts:
          - exp_labels: { severity: page }
            exp_annotations: { summary: A job that kills its process was buried }

  - name: a deploy, a gap and the expiry of the totals are not crashes, and the next crash is
    interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="a"}', values: 7x10 stale }
      - { series: 'sidekiq_oxide_fleet_crashes_total{instance="b"}', values: _x30 7x10 0x20 1x10 }
    alert_rule_test:
      - { alertname: SidekiqWorkerCrashed, eval_time: 10m }
      - { alertname: SidekiqWorkerCrashed, eval_time: 35m }
      - { alertname: SidekiqWorkerCrashed, eval_time: 50m }
      - alertname: SidekiqWorkerCrashed
        eval_time: 65m
        exp_alerts:
          - exp_labels: { severity: ticket }
            exp_annotations: { summary: A process died without shutting down }
      - { alertname: SidekiqCrashLoop, eval_time: 65m }

  - name: the outbox is reported while its oldest row stays
    interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_outbox_oldest_age_seconds{database="primary", instance="a"}', values: 0 1 61 121 181 0 }
    alert_rule_test:
      - { alertname: SidekiqOutboxStuck, eval_time: 1m }
      - alertname: SidekiqOutboxStuck
        eval_time: 4m
        exp_alerts:
          - exp_labels: { severity: page, database: primary }
            exp_annotations: { summary: The outbox of primary has committed jobs that do not reach Redis }
      - { alertname: SidekiqOutboxStuck, eval_time: 5m }

  - name: unsent jobs are reported only when the outage lasts
    interval: 1m
    input_series:
      - { series: 'sidekiq_oxide_unsent_jobs{instance="web"}', values: 0 9 0 0 4 8 12 0 }
    alert_rule_test:
      - { alertname: SidekiqJobsUnsent, eval_time: 1m }
      - alertname: SidekiqJobsUnsent
        eval_time: 6m
        exp_alerts:
          - exp_labels: { severity: page, instance: web }
            exp_annotations: { summary: web holds jobs that it cannot send to Redis }
      - { alertname: SidekiqJobsUnsent, eval_time: 7m }

  - name: a slow queue is reported although the sampler changes every three minutes
    interval: 1m
    input_series:
      - { series: 'sidekiq_queue_latency_seconds{queue="mail", instance="a"}', values: _x1 400 400 stale }
      - { series: 'sidekiq_queue_latency_seconds{queue="mail", instance="b"}', values: _x4 400 400 stale }
      - { series: 'sidekiq_queue_latency_seconds{queue="mail", instance="c"}', values: _x7 400 400 stale }
    alert_rule_test:
      - alertname: SidekiqQueueLatencyHigh
        eval_time: 8m
        exp_alerts:
          - exp_labels: { severity: page, queue: mail }
            exp_annotations: { summary: The oldest job in mail has waited over five minutes }
