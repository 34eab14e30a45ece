# A whole Prometheus configuration for one Tickwell. The file `token` beside it holds a token with
# the role `metrics`.
global:
  scrape_interval: 15s

rule_files: [rules.yaml]

scrape_configs:
  - job_name: tickwell
    authorization:
      credentials_file: token
    static_configs:
      - targets: ["127.0.0.1:8420"]
