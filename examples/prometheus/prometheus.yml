# prometheus --config.file examples/prometheus/prometheus.yml
global:
  scrape_interval: 30s
  scrape_timeout: 25s
  evaluation_interval: 30s

rule_files: [alerts.yml]

scrape_configs:
  - job_name: lifecycle
    static_configs:
      - targets: ["127.0.0.1:8450"]
    # Where the server has a token:
    # authorization:
    #   credentials_file: /etc/prometheus/lifecycle-token

  # `lifecycle consume --metrics 8451`. Remove this where `lifecycle serve` is all that runs.
  - job_name: lifecycle-consumer
    static_configs:
      - targets: ["127.0.0.1:8451"]
