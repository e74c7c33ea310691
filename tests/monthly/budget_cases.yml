# For `promtool test rules`: a day of pools like those of test_slo.py. The server restarts in the day of "sound".
rule_files: [../../examples/prometheus/alerts.yml]
evaluation_interval: 10m
tests:
  - interval: 10m
    input_series:
      - {series: 'lifecycle_wait_seconds_bucket{pool="sound",le="300.0"}', values: 0+98x140 0+98x3}
      - {series: 'lifecycle_overdue_jobs_total{pool="sound",within="300.0"}', values: 0+2x140 0+2x3}
      - {series: 'lifecycle_overdue_jobs_total{pool="sound",within="60.0"}', values: 0+90x140 0+90x3}
      - {series: 'lifecycle_wait_seconds_bucket{pool="fast",le="300.0"}', values: 0+100x138 13850+50x5}
      - {series: 'lifecycle_overdue_jobs_total{pool="fast",within="300.0"}', values: 0x138 50+50x5}
      - {series: 'lifecycle_wait_seconds_bucket{pool="slow",le="300.0"}', values: 0+90x144}
      - {series: 'lifecycle_overdue_jobs_total{pool="slow",within="300.0"}', values: 0+10x144}
      - {series: 'lifecycle_wait_seconds_bucket{pool="recovered",le="300.0"}', values: 0x72 100+100x71}
      - {series: 'lifecycle_overdue_jobs_total{pool="recovered",within="300.0"}', values: 0+100x72 7200x71}
      - {series: 'lifecycle_wait_seconds_bucket{pool="stalled",le="300.0"}', values: 0x144}
      - {series: 'lifecycle_overdue_jobs_total{pool="stalled",within="300.0"}', values: 0x141 4x2}
      - {series: 'lifecycle_wait_seconds_bucket{pool="quiet",le="300.0"}', values: 0x144}
      - {series: 'lifecycle_overdue_jobs_total{pool="quiet",within="300.0"}', values: 0x144}
    promql_expr_test:
      - expr: count by (alertname, pool) (ALERTS)
        eval_time: 24h
        exp_samples:
          - {labels: '{alertname="LifecycleBudgetBurnsFast",pool="fast"}', value: 1}
          - {labels: '{alertname="LifecycleBudgetBurns",pool="slow"}', value: 1}
          - {labels: '{alertname="LifecycleBudgetBurnsFast",pool="stalled"}', value: 1}
          - {labels: '{alertname="LifecycleBudgetBurns",pool="stalled"}', value: 1}
      - expr: round(100 * pool:lifecycle_missed_share:rate1h{pool=~"fast|slow|quiet"})
        eval_time: 24h
        exp_samples: [{labels: '{pool="fast"}', value: 50}, {labels: '{pool="slow"}', value: 10}]
