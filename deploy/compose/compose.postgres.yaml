# Adds to compose.yaml: the records are kept in your PostgreSQL database, and a second instance stands by.
# "up.sh --postgres FILE" turns it on. Both instances use one volume, which holds a data folder for each, git's
# credentials, and the shared folder with the logs and files.
services:
  scheduler:
    command: [serve, --config=/etc/scheduler/config.yaml, "--repo=${REPO:?run up.sh}", --data=/var/lib/scheduler/data, "--listen=:8080", "--advertise=first:8080", --json]
    secrets: [database-url]
    volumes: ["./config.postgres.yaml:/etc/scheduler/config.yaml:ro"]
    networks: {default: {aliases: [first]}}

  second:
    build: {context: ../.., dockerfile: deploy/Dockerfile}
    restart: unless-stopped
    command: [serve, --config=/etc/scheduler/config.yaml, "--repo=${REPO:?run up.sh}", --data=/var/lib/scheduler/second, "--listen=:8080", "--advertise=second:8080", --json]
    environment: {OTEL_EXPORTER_OTLP_ENDPOINT: "http://jaeger:4318"}
    secrets: [editor-token, worker-token, metrics-token, database-url]
    volumes: ["scheduler:/var/lib/scheduler", "./config.postgres.yaml:/etc/scheduler/config.yaml:ro"]
    # The worker connects to the name "scheduler", and so reaches whichever instance is up.
    networks: {default: {aliases: [scheduler]}}
    ports: ["127.0.0.1:8081:8080"]
    # Docker fills a new volume from the image, which two containers must not do at once.
    depends_on: [scheduler]
    stop_grace_period: 1m

  prometheus:
    volumes: ["./prometheus.postgres.yaml:/etc/prometheus/prometheus.yml:ro"]

secrets:
  database-url: {environment: STORE_URL}
