apiVersion: 1
providers:
  - name: oodflow
    type: file
    options: {path: /etc/grafana/dashboards}
