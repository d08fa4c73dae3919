name: Retrieval quality
checks:
  - id: faithfulness-floor
    metric: faithfulness
    op: gte
    value: 0.9
  - id: factual-correctness
    metric: factual_correctness(mode=f1)
    op: no_regression
    value: 0.02
    confidence: 0.95
  - id: few-cases-lose-recall
    metric: context_recall
    op: broken_lte
    value: 1
