# Needs OODFLOW_API_KEY, in the environment or in .env. See docs/operations.md.
name: oodflow

x-oodflow: &oodflow
  build: .
  volumes: [data:/data]
  depends_on:
    redis: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 60s

x-worker: &worker
  <<: *oodflow
  command: [worker]
  environment:
    OODFLOW_REDIS_URL: redis://redis:6379/0
    OODFLOW_METRICS_HOST: 0.0.0.0
    OODFLOW_METRICS_PORT: "9400"
  networks:
    default:
      aliases: [workers]
  healthcheck:
    test: [CMD, python, -c, "import os, urllib.request as r; r.urlopen('http://127.0.0.1:%s' % os.getenv('OODFLOW_METRICS_PORT'), timeout=5)"]

services:
  frontend:
    <<: *oodflow
    command: [serve]
    depends_on:
      redis: {condition: service_healthy}
      postgres: {condition: service_started}  # scoring does not wait for it
    environment:
      OODFLOW_DATABASE_URL: postgresql://oodflow@postgres:5432/oodflow
      PGPASSWORD: ${POSTGRES_PASSWORD:-oodflow}
      OODFLOW_HISTORY_DAYS: ${OODFLOW_HISTORY_DAYS:-}
      OODFLOW_HISTORY_GB: ${OODFLOW_HISTORY_GB:-}
      OODFLOW_REDIS_URL: redis://redis:6379/0
      OODFLOW_API_KEY: ${OODFLOW_API_KEY:?set it to a long random string}
      OODFLOW_ADMIN_KEY: ${OODFLOW_ADMIN_KEY:-}
      OODFLOW_CHUNK_IMAGES: ${OODFLOW_CHUNK_IMAGES:-}
      OODFLOW_GALLERY_SIZE: ${OODFLOW_GALLERY_SIZE:-0}
      OODFLOW_WEBHOOK_URL: ${OODFLOW_WEBHOOK_URL:-}
      OODFLOW_WEBHOOK_SECRET: ${OODFLOW_WEBHOOK_SECRET:-}
      OODFLOW_WEBHOOK_EVENTS: ${OODFLOW_WEBHOOK_EVENTS:-}
      OODFLOW_MQTT_URL: ${OODFLOW_MQTT_URL:-}
      OODFLOW_MQTT_VERDICTS: ${OODFLOW_MQTT_VERDICTS:-}
    ports: ["127.0.0.1:8000:8000"]

  worker:
    <<: *worker
    # The empty name stands for no profile, so that --profile gpu leaves this one out.
    profiles: ["", cpu]

  worker-gpu:
    <<: *worker
    profiles: [gpu]
    build:
      context: .
      args:
        TORCH_INDEX: https://download.pytorch.org/whl/cu130
    command: [worker, --device, "cuda:0"]
    deploy:
      resources:
        reservations:
          devices: [{driver: nvidia, count: 1, capabilities: [gpu]}]

  redis:
    image: redis:7.2-alpine
    # Live images pass through Redis, and must not reach a disk. It holds nothing that lasts.
    command: [redis-server, --save, "", --appendonly, "no"]
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: oodflow
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:-oodflow}
    volumes: [postgres:/var/lib/postgresql/data]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, oodflow]
      interval: 5s
    restart: unless-stopped

  prometheus:
    image: prom/prometheus:v3.5.0
    volumes: [./deploy/prometheus:/etc/prometheus:ro, prometheus:/prometheus]
    secrets: [oodflow_api_key]
    ports: ["127.0.0.1:9090:9090"]
    restart: unless-stopped

  alertmanager:
    image: prom/alertmanager:v0.28.1
    volumes: [./deploy/alertmanager:/etc/alertmanager:ro, alertmanager:/alertmanager]
    ports: ["127.0.0.1:9093:9093"]
    restart: unless-stopped

  grafana:
    image: grafana/grafana:12.1.0
    # Grafana itself reads the password only when it creates its database.
    entrypoint:
      - sh
      - -c
      - >-
        [ ! -f "$$GF_PATHS_DATA/grafana.db" ] || [ -z "$$GRAFANA_PASSWORD" ] ||
        grafana cli --homepath "$$GF_PATHS_HOME" --configOverrides "cfg:default.paths.data=$$GF_PATHS_DATA"
        admin reset-admin-password "$$GRAFANA_PASSWORD"; exec /run.sh
    environment:
      GRAFANA_PASSWORD: ${GRAFANA_PASSWORD:-}
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:-admin}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboards/oodflow.json
    volumes:
      - ./deploy/grafana/provisioning:/etc/grafana/provisioning:ro
      - ./deploy/grafana/dashboards:/etc/grafana/dashboards:ro
      - grafana:/var/lib/grafana
    ports: ["127.0.0.1:3000:3000"]
    restart: unless-stopped

secrets:
  oodflow_api_key: {environment: OODFLOW_API_KEY}

volumes:
  data:
  postgres:
  prometheus:
  alertmanager:
  grafana:
