name: Answer quality
checks:
  - id: pass-rate
    metric: deepeval_pass_rate
    op: no_regression
    value: 0.02
    confidence: 0.95
  - id: hallucination
    metric: deepeval_v4_hallucination
    op: no_regression
    value: 0.05
  - id: correctness-floor
    metric: deepeval_correctness_geval
    op: gte
    value: 0.75
