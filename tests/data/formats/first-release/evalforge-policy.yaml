# Each check compares a new run with the baseline, case by case.
# `evalforge schema policy` lists every key. Two more checks that you could add:
#   - {id: floor, metric: METRIC, op: gte, value: 0.8}
#   - {id: cost, metric: total_cost_usd, op: delta_lte, value: 0.1, relative: true}
# To accept a change on purpose, refresh the baseline in a reviewed commit:
#   evalforge init NEW-RUN --refresh
version: 1
name: Release gate
checks:
  # One run cannot show noise, so it is allowed for. Reruns would measure it. This suite can
  # detect a drop of about 0.3; a smaller one may not block.
  - id: correct
    metric: correct
    op: no_regression
    value: 0.02
    direction: higher
    confidence: 0.95
