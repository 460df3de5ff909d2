# Alerts for a Prometheus job named "drover". Every replica reports the same values, so each rule takes their maximum.
groups:
  - name: drover
    rules:
      - alert: DroverDown
        expr: max(up{job="drover"}) == 0 or absent(up{job="drover"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: No replica answers a scrape. Check the servers, their database and the scraper's token.

      - alert: DroverNoWorkers
        expr: sum(max by (project) (drover_queued_tasks)) > 0 and max(drover_slots) == 0
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: Tasks are queued and no worker is online. See `drover worker list`.

      - alert: DroverQueueStalled
        expr: max by (project) (drover_queue_age_seconds) > 1800
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A task of {{ $labels.project }} has awaited a worker for 30 minutes. `drover show` says why.

      - alert: DroverAgentUnfit
        expr: max(drover_benched_workers{cause="unfit"}) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: A worker's agent is missing or logged out, or its disk is full. See `drover worker list`.

      - alert: DroverJobsFailing
        expr: |
          sum by (project) (max by (project, phase, outcome) (increase(drover_jobs_total{outcome="failed"}[1h]))) >= 5
          and
          sum by (project) (max by (project, phase, outcome) (increase(drover_jobs_total{outcome="failed"}[1h])))
            > sum by (project) (max by (project, phase, outcome) (increase(drover_jobs_total[1h]))) / 2
        labels: { severity: warning }
        annotations:
          summary: Most jobs of {{ $labels.project }} failed in the last hour. See `drover list --state blocked`.

      - alert: DroverLeasesLost
        expr: sum(max by (project, phase) (increase(drover_jobs_total{outcome="lost"}[1h]))) >= 5
        labels: { severity: warning }
        annotations:
          summary: Workers keep losing jobs. Check their memory, and their link to the server.

      - alert: DroverOutboxLagging
        expr: max by (project, lane) (drover_outbox_lag_seconds) > 600
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: A {{ $labels.lane }} call of {{ $labels.project }} has been owed for 10 minutes. Run `drover doctor`.

      - alert: DroverOutboxFailing
        expr: max by (project, lane) (drover_outbox_failing_calls) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: The {{ $labels.lane }} calls of {{ $labels.project }} keep failing. Run `drover doctor`.

      - alert: DroverSpendHigh
        expr: sum by (project) (max by (project, phase) (increase(drover_spend_usd_total[1h]))) > 100
        labels: { severity: warning }
        annotations:
          summary: Agents spent over $100 on {{ $labels.project }} in the last hour. See `drover usage --by task`.
