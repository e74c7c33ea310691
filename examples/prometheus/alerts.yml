# Alerts on the metrics of `lifecycle serve` and `lifecycle consume --metrics`. Set the thresholds to suit your pools.
groups:
  - name: lifecycle-fleet
    rules:
      - alert: LifecycleBacklog
        expr: lifecycle_pending_jobs > 100 and lifecycle_oldest_wait_seconds > 1800
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} jobs are pending in {{ $labels.pool }}, the oldest for over 30m"

      - alert: LifecycleQueueMiscounts
        expr: lifecycle_reported_pending_jobs > 2 * lifecycle_pending_jobs + 20
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The queue of {{ $labels.pool }} counts {{ $value }} pending jobs, and most of them do not exist"

      # A pool of large jobs can have idle slots that are too few for any of them. `lifecycle check` tells those apart.
      - alert: LifecycleIdleWhileJobsWait
        expr: lifecycle_slots{state="idle"} > 5 and ignoring (state) lifecycle_oldest_wait_seconds > 600
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} slots of {{ $labels.pool }} are idle while jobs wait"

      - alert: LifecycleCapHeldByNonWorkers
        expr: >-
          sum without (state) (lifecycle_slots{state=~"booting|stopping"}) / lifecycle_max_slots > 0.5
          and lifecycle_pending_jobs > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the cap of {{ $labels.pool }} is booting or stopping"

      - alert: LifecycleStuck
        expr: lifecycle_stuck_attempts{stage!="queued"} > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} of the kind {{ $labels.kind }} are stuck in {{ $labels.stage }} in {{ $labels.pool }}"

  # `lifecycle check --slo 5m:0.95`. 300.0 is the wait, and must be a bound of the buckets. 0.05 is the share that may miss it.
  - name: lifecycle-promise
    rules:
      # A job misses at the instant at which its wait passes the bound, so these also rise while nothing starts.
      - record: pool:lifecycle_missed_share:rate1h
        expr: >-
          rate(lifecycle_overdue_jobs_total{within="300.0"}[1h]) / ignoring (within) (
            rate(lifecycle_overdue_jobs_total{within="300.0"}[1h]) + ignoring (within, le)
            rate(lifecycle_wait_seconds_bucket{le="300.0"}[1h]) > 0
          )
      - record: pool:lifecycle_missed_share:rate6h
        expr: >-
          rate(lifecycle_overdue_jobs_total{within="300.0"}[6h]) / ignoring (within) (
            rate(lifecycle_overdue_jobs_total{within="300.0"}[6h]) + ignoring (within, le)
            rate(lifecycle_wait_seconds_bucket{le="300.0"}[6h]) > 0
          )
      - record: pool:lifecycle_missed_share:rate1d
        expr: >-
          rate(lifecycle_overdue_jobs_total{within="300.0"}[1d]) / ignoring (within) (
            rate(lifecycle_overdue_jobs_total{within="300.0"}[1d]) + ignoring (within, le)
            rate(lifecycle_wait_seconds_bucket{le="300.0"}[1d]) > 0
          )

      - alert: LifecycleBudgetBurnsFast
        expr: >-
          pool:lifecycle_missed_share:rate1h > 3 * 0.05
          and ignoring (within) increase(lifecycle_overdue_jobs_total{within="300.0"}[1h]) >= 3
        labels: {severity: critical}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last hour's jobs in {{ $labels.pool }} waited over 5m"

      - alert: LifecycleBudgetBurns
        expr: pool:lifecycle_missed_share:rate1d > 0.05 unless pool:lifecycle_missed_share:rate6h <= 0.05
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the last day's jobs in {{ $labels.pool }} waited over 5m"

  - name: lifecycle-pipeline
    rules:
      # While a system is silent, every other figure about it is stale.
      - alert: LifecycleSystemSilent
        expr: lifecycle_newest_event_age_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: "No event from {{ $labels.system }} for {{ $value | humanizeDuration }}"

      - alert: LifecycleRejects
        expr: lifecycle_rejects > (lifecycle_rejects offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "Events are being rejected: see `lifecycle report quality`"

      # /metrics answers 503 while the store is down, so this covers the store too.
      - alert: LifecycleDown
        expr: up{job=~"lifecycle.*"} == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} at {{ $labels.instance }} does not answer"

      - alert: LifecycleConsumerFailing
        expr: lifecycle_consumer_healthy == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The consumer at {{ $labels.instance }} cannot reach Kafka or the store"

      - alert: LifecycleConsumerBehind
        expr: lifecycle_consumer_lag_records > 1000
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The consumer at {{ $labels.instance }} is {{ $value }} records behind"
