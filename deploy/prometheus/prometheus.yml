global:
  scrape_interval: 15s
  evaluation_interval: 15s
rule_files: [rules.yml]
alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]
scrape_configs:
  - job_name: stationwatch  # the rules and dashboards know this name
    authorization:
      credentials_file: /run/secrets/stationwatch-token  # any token of the config; a viewer's will do
    static_configs:
      - targets: ["stationwatch:9464"]  # one per shard
