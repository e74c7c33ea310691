# Jaeger v2 for docker-compose.yml: OTLP in, Badger on disk, the UI and its API out.
service:
  extensions: [jaeger_storage, jaeger_query]
  pipelines:
    traces:
      receivers: [otlp]
      # No batch processor: it would answer before a span is stored, and lifecycle takes that answer as delivery.
      exporters: [jaeger_storage_exporter]
  telemetry:
    metrics:
      level: none

receivers:
  otlp:
    protocols:
      grpc:
        endpoint: 0.0.0.0:4317
      http:
        endpoint: 0.0.0.0:4318

exporters:
  jaeger_storage_exporter:
    trace_storage: traces

extensions:
  jaeger_storage:
    backends:
      traces:
        badger:
          ephemeral: false
          consistency: true
          directories:
            keys: /tmp/jaeger/keys
            values: /tmp/jaeger/values
          ttl:
            spans: 720h
  jaeger_query:
    storage:
      traces: traces
    enable_tracing: false
    http:
      endpoint: 0.0.0.0:16686
    grpc:
      endpoint: 127.0.0.1:16685
