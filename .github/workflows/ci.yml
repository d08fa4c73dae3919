name: CI

on:
  pull_request:
  push:
    branches: [main]

permissions: {}

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  checks:
    name: Lint, types and tests
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
        with:
          python-version: "3.15"
      - run: bash .ci/run

  # `./` runs the Action as it is checked out, and is the form that actionlint checks.
  action:
    name: Try the Action
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false

      - name: Gate a run that passes
        id: pass
        uses: ./ # zizmor: ignore[self-repository]
        with:
          candidate: examples/strict-comparison/candidate.json
          baseline: examples/strict-comparison/baseline.json
          policy: examples/strict-comparison/policy.json
          trusted-ref: merge-base

      - name: Gate a run on another dataset
        id: block
        continue-on-error: true
        uses: ./ # zizmor: ignore[self-repository]
        with:
          candidate: examples/strict-comparison/changed-dataset.json
          baseline: examples/strict-comparison/baseline.json
          policy: examples/strict-comparison/policy.json

      - name: Check both verdicts and the reports
        env:
          PASS: ${{ steps.pass.outputs.exit-code }} ${{ steps.pass.outputs.passed }}
          BLOCK: ${{ steps.block.outputs.exit-code }} ${{ steps.block.outcome }}
        run: |
          test "$PASS" = "0 true"
          test "$BLOCK" = "1 failure"
          grep BLOCKED evalforge-summary.md
          ls evalforge-report.json evalforge-junit.xml evalforge.sarif

      - name: Gate a file that does not exist
        id: invalid
        continue-on-error: true
        uses: ./ # zizmor: ignore[self-repository]
        with:
          candidate: absent.json
          policy: examples/strict-comparison/policy.json

      - name: Check that no report is left
        env:
          INVALID: ${{ steps.invalid.outputs.exit-code }} ${{ steps.invalid.outcome }}
        run: |
          test "$INVALID" = "2 failure"
          test ! -e evalforge-report.json
