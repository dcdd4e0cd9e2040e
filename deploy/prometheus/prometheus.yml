global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: oodflow
    authorization:
      credentials_file: /run/secrets/oodflow_api_key
    static_configs:
      - targets: ["frontend:8000"]

  # One target for each worker container, however many there are.
  - job_name: oodflow-workers
    dns_sd_configs:
      - {names: [workers], type: A, port: 9400}
