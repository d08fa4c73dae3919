version: 1
suites:
  support:
    results: out/support-*.json
    baseline: evals/support.json
    policy: evals/support.yaml
    recheck: ./rerun.sh
    recheck-timeout: 120
    slice-by: topic
  search:
    results: out/search.csv
    baseline: [evals/search-1.csv, evals/search-2.csv]
    from: table
    id_column: key
    lower: [toxicity]
    option: {variant: model}
