# For `promtool test rules`. The series of `shop` cross each threshold. Those of `blog` would cross it only if its two
# replicas were added up.
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: all is well
    interval: 1m
    input_series:
      - { series: 'up{job="drover",instance="a"}', values: 1x60 }
      - { series: 'up{job="drover",instance="b"}', values: 0x60 }
      - { series: 'drover_slots{instance="a"}', values: 2x60 }
      - { series: 'drover_queued_tasks{instance="a",project="blog"}', values: 3x60 }
      - { series: 'drover_queue_age_seconds{instance="a",project="blog"}', values: 1000x60 }
      - { series: 'drover_queue_age_seconds{instance="b",project="blog"}', values: 1000x60 }
      - { series: 'drover_spend_usd_total{instance="a",project="blog",phase="plan"}', values: 0+1x60 }
      - { series: 'drover_spend_usd_total{instance="b",project="blog",phase="plan"}', values: 0+1x60 }
      - { series: 'drover_jobs_total{instance="a",project="blog",phase="plan",outcome="failed"}', values: 0+1x60 }
      - { series: 'drover_jobs_total{instance="a",project="blog",phase="plan",outcome="succeeded"}', values: 0+2x60 }
      - { series: 'drover_jobs_total{instance="a",project="blog",phase="plan",outcome="lost"}', values: 0x30 3x29 }
      - { series: 'drover_jobs_total{instance="b",project="blog",phase="plan",outcome="lost"}', values: 0x30 3x29 }
    promql_expr_test:
      - { expr: ALERTS, eval_time: 60m, exp_samples: [] }

  - name: nothing is well
    interval: 1m
    input_series:
      - { series: 'up{job="drover"}', values: 0x60 }
      - { series: drover_slots, values: 0x60 }
      - { series: 'drover_queued_tasks{project="shop"}', values: 3x60 }
      - { series: 'drover_queue_age_seconds{project="shop"}', values: 0+60x60 }
      - { series: 'drover_benched_workers{cause="unfit"}', values: 1x60 }
      - { series: 'drover_jobs_total{project="shop",phase="plan",outcome="failed"}', values: 0+3x60 }
      - { series: 'drover_jobs_total{project="shop",phase="plan",outcome="lost"}', values: 0+1x60 }
      - { series: 'drover_outbox_lag_seconds{project="shop",lane="write"}', values: 0+60x60 }
      - { series: 'drover_outbox_failing_calls{project="shop",lane="read"}', values: 1x60 }
      - { series: 'drover_spend_usd_total{project="shop",phase="plan"}', values: 0+2x60 }
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="DroverDown"}', value: 1 }
          - { labels: '{alertname="DroverNoWorkers"}', value: 1 }
          - { labels: '{alertname="DroverQueueStalled"}', value: 1 }
          - { labels: '{alertname="DroverAgentUnfit"}', value: 1 }
          - { labels: '{alertname="DroverJobsFailing"}', value: 1 }
          - { labels: '{alertname="DroverLeasesLost"}', value: 1 }
          - { labels: '{alertname="DroverOutboxLagging"}', value: 1 }
          - { labels: '{alertname="DroverOutboxFailing"}', value: 1 }
          - { labels: '{alertname="DroverSpendHigh"}', value: 1 }
