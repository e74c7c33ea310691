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
