# What the shop runs, café menu included.
x-defaults: &defaults
  tz: Europe/Berlin
  max_retries: 5

jobs:
  - name: daily-report
    <<: *defaults
    schedule: "0 9 * * MON-FRI"
    target: https://example.com/hooks/report
    args:
      format: pdf
      copies: 2

  - name: poll-orders
    schedule: "*/5 * * * *"
    overlap: skip
    paused: false
    timeout_s: 90
    target:
      type: http
      url: https://example.com/orders/poll
      method: GET
      headers:
        Authorization: Bearer ${secrets.shop_token}

  - name: launch
    run_at: "2099-01-05T09:00:00Z"
    priority: high
    target:
      type: container
      image: busybox:1.37
      command: [echo, ready]
      env:
        PORT: "8080"
      cpus: 0.5
