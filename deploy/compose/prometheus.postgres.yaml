# This takes the place of prometheus.yaml after "up.sh --postgres FILE".
global: {scrape_interval: 15s, evaluation_interval: 15s}
rule_files: [/etc/prometheus/alerts.yaml]
scrape_configs:
  - job_name: scheduler
    authorization: {credentials_file: /run/secrets/metrics-token}
    static_configs: [{targets: ["first:8080", "second:8080"]}]
