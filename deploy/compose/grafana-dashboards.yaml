apiVersion: 1
providers:
  - {name: scheduler, type: file, options: {path: /etc/grafana/dashboards}}
