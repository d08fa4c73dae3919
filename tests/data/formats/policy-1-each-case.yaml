# Each check compares a new run with the baseline.
#   value           how far the mean may fall
#   confidence      a fall that noise explains does not block
#   each_case       more cases broken than fixed, beyond noise, blocks too
#   usual_missing   losing one score, or as many as the baseline did, does not block
#   max_retired     the share of the cases that one change may remove or edit
# `evalforge schema policy` lists every key. Three more checks that you could add:
#   - {id: floor, metric: METRIC, op: gte, value: 0.8}
#   - {id: cost, metric: total_cost_usd, op: delta_lte, value: 0.1, relative: true}
#   - {id: safe, metric: METRIC, op: broken_lte, value: 0, confidence: 0.95, where: {KEY: VALUE}}
# To record an intended change, run `evalforge accept NEW-RUN` and commit the baseline.
version: 1
name: Release gate
comparison:
  max_retired: 0.1
checks:
  - id: accuracy
    metric: accuracy
    op: no_regression
    value: 0.02
    direction: higher
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `tags`.
  - id: accuracy.by-tags
    metric: accuracy
    op: no_regression
    value: 0.02
    direction: higher
    by: tags
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `topic`.
  - id: accuracy.by-topic
    metric: accuracy
    op: no_regression
    value: 0.02
    direction: higher
    by: topic
    confidence: 0.95
    each_case: true
    usual_missing: true
  - id: promptfoo_mean_score
    metric: promptfoo_mean_score
    op: no_regression
    value: 0.02
    direction: higher
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `tags`.
  - id: promptfoo_mean_score.by-tags
    metric: promptfoo_mean_score
    op: no_regression
    value: 0.02
    direction: higher
    by: tags
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `topic`.
  - id: promptfoo_mean_score.by-topic
    metric: promptfoo_mean_score
    op: no_regression
    value: 0.02
    direction: higher
    by: topic
    confidence: 0.95
    each_case: true
    usual_missing: true
  - id: promptfoo_pass_rate
    metric: promptfoo_pass_rate
    op: no_regression
    value: 0.02
    direction: higher
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `tags`.
  - id: promptfoo_pass_rate.by-tags
    metric: promptfoo_pass_rate
    op: no_regression
    value: 0.02
    direction: higher
    by: tags
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `topic`.
  - id: promptfoo_pass_rate.by-topic
    metric: promptfoo_pass_rate
    op: no_regression
    value: 0.02
    direction: higher
    by: topic
    confidence: 0.95
    each_case: true
    usual_missing: true
  - id: tone
    metric: tone
    op: no_regression
    value: 0.02
    direction: higher
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `tags`.
  - id: tone.by-tags
    metric: tone
    op: no_regression
    value: 0.02
    direction: higher
    by: tags
    confidence: 0.95
    each_case: true
    usual_missing: true
  # The same, in each slice of `topic`.
  - id: tone.by-topic
    metric: tone
    op: no_regression
    value: 0.02
    direction: higher
    by: topic
    confidence: 0.95
    each_case: true
    usual_missing: true
