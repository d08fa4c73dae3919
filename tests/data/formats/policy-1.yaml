name: Support bot
checks:
  - id: pass-rate-floor
    metric: promptfoo_pass_rate
    op: gte
    value: 0.8
  - id: no-topic-regresses
    metric: promptfoo_pass_rate
    op: no_regression
    value: 0.02
    by: topic
    confidence: 0.95
  - id: latency-p95
    metric: latency_ms
    op: lte
    value: 1000
    stat: p95
  - id: cost
    metric: total_cost_usd
    op: delta_lte
    value: 0.1
    relative: true
    severity: warning
