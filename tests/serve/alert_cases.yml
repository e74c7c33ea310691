# For `promtool test rules`: each alert fires for the pool or instance "bad", and none for "good".
rule_files: [../../examples/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'lifecycle_pending_jobs{pool="bad"}', values: 200x40}
      - {series: 'lifecycle_pending_jobs{pool="good"}', values: 200x40}
      - {series: 'lifecycle_oldest_wait_seconds{pool="bad"}', values: 2000x40}
      - {series: 'lifecycle_oldest_wait_seconds{pool="good"}', values: 20x40}
      - {series: 'lifecycle_reported_pending_jobs{pool="bad"}', values: 2400x40}
      - {series: 'lifecycle_reported_pending_jobs{pool="good"}', values: 230x40}
      - {series: 'lifecycle_max_slots{pool="bad"}', values: 600x40}
      - {series: 'lifecycle_max_slots{pool="good"}', values: 600x40}
      - {series: 'lifecycle_slots{pool="bad",state="idle"}', values: 50x40}
      - {series: 'lifecycle_slots{pool="good",state="idle"}', values: 50x40}
      - {series: 'lifecycle_slots{pool="bad",state="booting"}', values: 223x40}
      - {series: 'lifecycle_slots{pool="bad",state="stopping"}', values: 230x40}
      - {series: 'lifecycle_slots{pool="good",state="booting"}', values: 223x40}
      - {series: 'lifecycle_stuck_attempts{pool="bad",stage="stopping"}', values: 1x40}
      - {series: 'lifecycle_stuck_attempts{pool="good",stage="queued"}', values: 1x40}
      - {series: 'lifecycle_newest_event_age_seconds{system="bad"}', values: 4000x40}
      - {series: 'lifecycle_newest_event_age_seconds{system="good"}', values: 4x40}
      - {series: 'lifecycle_rejects{system="bad"}', values: 0+1x40}
      - {series: 'lifecycle_rejects{system="good"}', values: 7x40}
      - {series: 'up{job="lifecycle",instance="bad"}', values: 0x40}
      - {series: 'up{job="lifecycle",instance="good"}', values: 1x40}
      - {series: 'lifecycle_consumer_healthy{instance="bad"}', values: 0x40}
      - {series: 'lifecycle_consumer_healthy{instance="good"}', values: 1x40}
      - {series: 'lifecycle_consumer_lag_records{instance="bad"}', values: 5000x40}
      - {series: 'lifecycle_consumer_lag_records{instance="good"}', values: 5x40}
    promql_expr_test:
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 35m
        exp_samples: [{value: 10}]
      - expr: ALERTS{pool="good"} or ALERTS{system="good"} or ALERTS{instance="good"}
        eval_time: 35m
        exp_samples: []
