# Runs the service and one worker, with Jaeger, Prometheus and Grafana to monitor them.
# Start it with up.sh, which writes the .env file that it needs.
name: scheduler

x-scheduler: &scheduler
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped

services:
  scheduler:
    <<: *scheduler
    command: [serve, --config=/etc/scheduler/config.yaml, "--repo=${REPO:?run up.sh}", --data=/var/lib/scheduler/data, "--listen=:8080", --json]
    environment: {OTEL_EXPORTER_OTLP_ENDPOINT: "http://jaeger:4318"}
    secrets: [editor-token, worker-token, metrics-token]
    volumes: ["scheduler:/var/lib/scheduler", "./config.yaml:/etc/scheduler/config.yaml:ro"]
    ports: ["127.0.0.1:8080:8080"]
    stop_grace_period: 1m

  # Tasks run in this container. To give them their tools, use an image that is based on deploy/Dockerfile.
  worker:
    <<: *scheduler
    command: [worker, "--server=http://scheduler:8080", --token-file=/run/secrets/worker-token, --data=/var/lib/scheduler/data, --name=worker, --json]
    secrets: [worker-token]
    volumes: ["worker:/var/lib/scheduler"]
    depends_on: [scheduler]
    # The worker finishes its running tasks before it stops.
    stop_grace_period: 10m

  jaeger:
    image: jaegertracing/all-in-one:1.75.0
    environment: {MEMORY_MAX_TRACES: "100000", COLLECTOR_OTLP_HTTP_HOST_PORT: "0.0.0.0:4318"}
    ports: ["127.0.0.1:16686:16686"]
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    secrets: [metrics-token]
    volumes:
      - prometheus:/prometheus
      - ./prometheus.yaml:/etc/prometheus/prometheus.yml:ro
      - ../helm/monitoring/alerts.yaml:/etc/prometheus/alerts.yaml:ro
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.1
    environment:
      GF_AUTH_ANONYMOUS_ENABLED: "true"
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?run up.sh}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/scheduler.json
    volumes:
      - ./grafana-datasources.yaml:/etc/grafana/provisioning/datasources/scheduler.yaml:ro
      - ./grafana-dashboards.yaml:/etc/grafana/provisioning/dashboards/scheduler.yaml:ro
      - ../helm/monitoring/dashboard.json:/etc/grafana/dashboards/scheduler.json:ro
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  editor-token: {environment: EDITOR_TOKEN}
  worker-token: {environment: WORKER_TOKEN}
  metrics-token: {environment: METRICS_TOKEN}

volumes: {scheduler: {}, worker: {}, prometheus: {}}
