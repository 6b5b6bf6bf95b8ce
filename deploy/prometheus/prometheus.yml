global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  - job_name: flowshift # the rules for a daemon that is down look for this name
    static_configs:
      - targets: ["flowshift:8484"]
