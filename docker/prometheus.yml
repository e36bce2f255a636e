# An example. Every API host reports the whole service, so one target is enough, and more do no harm to the rules.
rule_files: [alerts.yml]

scrape_configs:
  - job_name: nextbatch
    scrape_interval: 15s
    authorization:
      credentials_file: nextbatch-key # an operator's key with the role read
    static_configs:
      - targets: ["127.0.0.1:8000"]
