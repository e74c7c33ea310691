# lifecycle on one machine. Every port is published on loopback only. See docs/deployment.md.
#
#   printf 'CLICKHOUSE_PASSWORD=%s\nLIFECYCLE_TOKEN=%s\n' $(openssl rand -hex 16) $(openssl rand -hex 16) > .env
#   docker compose up --build --wait
name: lifecycle

x-store: &store
  LIFECYCLE_CLICKHOUSE: http://lifecycle:${CLICKHOUSE_PASSWORD:?set it in .env, to letters and digits}@clickhouse:8123/lifecycle
  LIFECYCLE_KAFKA: kafka:19092

x-checks: &checks
  interval: 15s
  timeout: 15s
  retries: 4
  start_period: 2m

services:
  kafka:
    image: apache/kafka:4.4.0
    restart: unless-stopped
    environment:
      CLUSTER_ID: bGlmZWN5Y2xlLWthZmthMQ
      KAFKA_NODE_ID: 1
      KAFKA_PROCESS_ROLES: broker,controller
      KAFKA_CONTROLLER_QUORUM_VOTERS: 1@127.0.0.1:9093
      KAFKA_CONTROLLER_LISTENER_NAMES: CONTROLLER
      KAFKA_INTER_BROKER_LISTENER_NAME: CONTAINERS
      # A broker tells each client where to find it, and that differs between the containers and their host.
      KAFKA_LISTENERS: CONTAINERS://:19092,HOST://:9092,CONTROLLER://127.0.0.1:9093
      KAFKA_ADVERTISED_LISTENERS: CONTAINERS://kafka:19092,HOST://127.0.0.1:9092
      KAFKA_LISTENER_SECURITY_PROTOCOL_MAP: CONTAINERS:PLAINTEXT,HOST:PLAINTEXT,CONTROLLER:PLAINTEXT
      KAFKA_LOG_DIRS: /var/lib/kafka/data
      KAFKA_AUTO_CREATE_TOPICS_ENABLE: "false"
      KAFKA_GROUP_INITIAL_REBALANCE_DELAY_MS: 0
      KAFKA_OFFSETS_TOPIC_NUM_PARTITIONS: 3
      KAFKA_OFFSETS_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_REPLICATION_FACTOR: 1
      KAFKA_TRANSACTION_STATE_LOG_MIN_ISR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_REPLICATION_FACTOR: 1
      KAFKA_SHARE_COORDINATOR_STATE_TOPIC_MIN_ISR: 1
      # With no replica, only the disk keeps an acknowledged record through a power cut.
      KAFKA_LOG_FLUSH_INTERVAL_MESSAGES: 1
    ports:
      - 127.0.0.1:9092:9092
    volumes:
      - kafka:/var/lib/kafka/data
    healthcheck:
      <<: *checks
      test: [CMD, /opt/kafka/bin/kafka-topics.sh, --bootstrap-server, "kafka:19092", --list]

  clickhouse:
    image: clickhouse/clickhouse-server:26.11.2.4
    restart: unless-stopped
    environment:
      CLICKHOUSE_USER: lifecycle
      CLICKHOUSE_PASSWORD: ${CLICKHOUSE_PASSWORD:?set it in .env, to letters and digits}
    ulimits:
      nofile: 262144
    ports:
      - 127.0.0.1:8123:8123
    volumes:
      - clickhouse:/var/lib/clickhouse
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8123/ping"]

  jaeger:
    image: jaegertracing/jaeger:2.12.0
    restart: unless-stopped
    command: [--config, /etc/jaeger/config.yaml]
    ports:
      - 127.0.0.1:4317:4317
      - 127.0.0.1:4318:4318
      - 127.0.0.1:16686:16686
    volumes:
      - ./docker/jaeger.yaml:/etc/jaeger/config.yaml:ro
      # The image's user may write only to /tmp, and a volume anywhere else would belong to root.
      - jaeger:/tmp
    healthcheck:
      <<: *checks
      test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:16686/api/services"]

  consumer:
    build: .
    restart: unless-stopped
    command: [consume, --metrics, "127.0.0.1:8451"]
    stop_grace_period: 1m
    environment:
      <<: *store
      OTEL_EXPORTER_OTLP_ENDPOINT: http://jaeger:4318
    # Not on Jaeger: while that is down, spans wait in the store.
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test:
        - CMD
        - python
        - -c
        - from urllib.request import urlopen; assert b'consumer_healthy 1' in urlopen('http://127.0.0.1:8451').read()

  serve:
    build: .
    restart: unless-stopped
    command: [serve, --host, 0.0.0.0, --port, "8450", --no-export]
    environment:
      <<: *store
      LIFECYCLE_TOKEN: ${LIFECYCLE_TOKEN:?set it in .env}
      # Links are followed by a browser on the host.
      LIFECYCLE_JAEGER_URL: http://127.0.0.1:16686
    ports:
      - 127.0.0.1:8450:8450
    depends_on:
      kafka: {condition: service_healthy}
      clickhouse: {condition: service_healthy}
    healthcheck:
      <<: *checks
      test: [CMD, python, -c, "from urllib.request import urlopen; urlopen('http://127.0.0.1:8450/healthz')"]

volumes:
  kafka:
  clickhouse:
  jaeger:
