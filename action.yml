name: EvalForge
description: Block a change that makes an LLM application's evaluation results worse.
branding:
  icon: check-circle
  color: green

inputs:
  run:
    description: An evaluator to run and its arguments, such as `promptfoo -c evals.yaml`, or true for the suites of evalforge.yaml.
    default: ""
  command:
    description: A shell command to run instead of an evaluator. It needs `results`.
    default: ""
  results:
    description: Where `command` writes its export.
    default: ""
  against:
    description: The git ref whose merge base is the control, fetched if need be, or false for none. The default is the base of the change.
    default: ""
  setup:
    description: A shell command that prepares the checkout of the merge base.
    default: ""
  candidate:
    description: An existing run to gate, as an export, an artifact or a flat summary. Without it, `run` or `command`, the results of the suites of evalforge.yaml.
    default: ""
  suite:
    description: Gate only these suites of evalforge.yaml, one per line.
    default: ""
  baseline:
    description: The runs to compare with, one file or directory per line.
    default: ""
  policy:
    description: The policy, in JSON or YAML. Without it, the built-in policy applies to the baseline.
    default: ""
  trusted-ref:
    description: Read the policy and baseline from this git ref, fetched if need be. `merge-base` is the commit that the change was merged onto.
    default: ""
  recheck-with:
    description: A shell command that reruns the cases that moved, in the job's own environment.
    default: ""
  recheck-timeout:
    description: The seconds that each round of rechecks may take. The default is 600.
  recheck-budget:
    description: The most extra evaluations, counted in cases. The default is 300 plus twice the suite.
    default: ""
  recheck:
    description: Reruns made elsewhere, one per line.
    default: ""
  control-with:
    description: Like `recheck-with`, but it evaluates the base revision.
    default: ""
  control:
    description: Fresh runs of the base revision, one per line.
    default: ""
  only:
    description: Gate only these slices, as one KEY=VALUE per line.
    default: ""
  case:
    description: Gate only these cases, as one label per line.
    default: ""
  accept-changes:
    description: Whether `approval-label` may approve a drop, true or false. A label counts only for what was reviewed.
    default: "false"
  approval-label:
    description: The pull request label that approves a drop. If empty, `accept-changes` alone approves, with no check.
    default: accept-changes
  details:
    description: Whether reports show broken cases' inputs, answers and reasons, true or false.
    default: "false"
  verbose:
    description: Whether the log shows the tables and statistics, true or false.
    default: "false"
  no-default-slices:
    description: Whether to leave out the slices that are found by name, true or false.
    default: "false"
  plugins:
    description: Plugins to install, as one pip requirement or ./directory per line.
    default: ""
  from:
    description: The adapter to use, if the file is not recognised.
    default: ""
  metric:
    description: Keep only these metrics, one per line.
    default: ""
  higher:
    description: Metrics for which higher is better, one per line.
    default: ""
  lower:
    description: Metrics for which lower is better, one per line.
    default: ""
  slice-by:
    description: Fields to group the cases by, one per line.
    default: ""
  option:
    description: The adapter's own options as NAME=VALUE, one per line.
    default: ""
  id-column:
    description: Identify cases by this field, not by their inputs.
    default: ""
  label-from:
    description: Name cases in reports by this field.
    default: ""
  producer-version:
    description: The evaluator's version.
    default: ""
  source-revision:
    description: The revision that was evaluated.
    default: ""
  dataset-fingerprint:
    description: Your own name for the dataset.
    default: ""
  metric-version:
    description: Your own name for the scoring set-up.
    default: ""
  json:
    description: Where to write the JSON report. Empty for none.
    default: evalforge-report.json
  junit:
    description: Where to write the JUnit report. Empty for none.
    default: evalforge-junit.xml
  sarif:
    description: Where to write the SARIF report. Empty for none.
    default: evalforge.sarif
  markdown:
    description: Where to write the Markdown report. Empty for none.
    default: evalforge-summary.md
  html:
    description: Where to write the HTML report. Empty for none.
    default: ""
  job-summary:
    description: Whether to append the Markdown report to the job summary, true or false.
    default: "true"
  comment:
    description: Whether to keep one comment on the pull request up to date, true or false.
    default: "false"
  comment-key:
    description: Names this gate's comment and SARIF category. By default the workflow, the job, and the inputs that select what is gated do.
    default: ""
  history-branch:
    description: A branch, such as evalforge-history, on which to record each run of the default branch. It needs write access to contents.
    default: ""
  github-token:
    description: For the comment, the approval label and the history branch, and for fetching the base and the trusted ref from a private repository.
    default: ${{ github.token }}

outputs:
  exit-code:
    description: 0 passed, 1 blocked, 2 invalid input or a failed install, 3 a bug.
    value: ${{ steps.gate.outputs.exit-code }}
  passed:
    description: Whether the exit code is 0, true or false.
    value: ${{ steps.gate.outputs.passed }}
  status:
    description: passed, regression, needs_approval or not_evaluated. Exit codes 2 and 3 are not_evaluated.
    value: ${{ steps.gate.outputs.status }}
  reason:
    description: The one main reason for the verdict, or why there is none.
    value: ${{ steps.gate.outputs.reason }}
  json:
    description: The JSON report's path, if it was written.
    value: ${{ steps.gate.outputs.json }}
  junit:
    description: The JUnit report's path, if it was written.
    value: ${{ steps.gate.outputs.junit }}
  sarif:
    description: The SARIF report's path, if it was written.
    value: ${{ steps.gate.outputs.sarif }}
  markdown:
    description: The Markdown report's path, if it was written.
    value: ${{ steps.gate.outputs.markdown }}
  html:
    description: The HTML report's path, if it was written.
    value: ${{ steps.gate.outputs.html }}
  sarif-category:
    description: A category for upload-sarif that no other gate has, if the SARIF report was written.
    value: ${{ steps.gate.outputs.sarif-category }}
  command:
    description: The path of the installed `evalforge`, for later steps.
    value: ${{ steps.gate.outputs.command }}

runs:
  using: composite
  steps:
    - id: find-python
      name: Find Python 3.15
      shell: bash
      run: source "$GITHUB_ACTION_PATH/integrations/action/find_python.sh"

    - id: setup-python
      name: Download Python 3.15
      if: steps.find-python.outputs.python-path == ''
      continue-on-error: true # The next step reports NO VERDICT.
      uses: actions/setup-python@6d4fd22b20465ccc0f7354476588e8df7c9ca0e0 # v7.1.0
      with:
        python-version: "3.15"
        update-environment: false

    - id: gate
      name: Gate
      shell: bash
      run: source "$GITHUB_ACTION_PATH/integrations/action/start.sh"
      env:
        EVALFORGE_PYTHON: ${{ steps.find-python.outputs.python-path || steps.setup-python.outputs.python-path }}
        EVALFORGE_INPUT_RUN: ${{ inputs.run }}
        EVALFORGE_INPUT_COMMAND: ${{ inputs.command }}
        EVALFORGE_INPUT_RESULTS: ${{ inputs.results }}
        EVALFORGE_INPUT_AGAINST: ${{ inputs.against }}
        EVALFORGE_INPUT_SETUP: ${{ inputs.setup }}
        EVALFORGE_INPUT_CANDIDATE: ${{ inputs.candidate }}
        EVALFORGE_INPUT_SUITE: ${{ inputs.suite }}
        EVALFORGE_INPUT_BASELINE: ${{ inputs.baseline }}
        EVALFORGE_INPUT_POLICY: ${{ inputs.policy }}
        EVALFORGE_INPUT_TRUSTED_REF: ${{ inputs.trusted-ref }}
        EVALFORGE_INPUT_RECHECK_WITH: ${{ inputs.recheck-with }}
        EVALFORGE_INPUT_RECHECK_TIMEOUT: ${{ inputs.recheck-timeout }}
        EVALFORGE_INPUT_RECHECK_BUDGET: ${{ inputs.recheck-budget }}
        EVALFORGE_INPUT_RECHECK: ${{ inputs.recheck }}
        EVALFORGE_INPUT_CONTROL_WITH: ${{ inputs.control-with }}
        EVALFORGE_INPUT_CONTROL: ${{ inputs.control }}
        EVALFORGE_INPUT_ONLY: ${{ inputs.only }}
        EVALFORGE_INPUT_CASE: ${{ inputs.case }}
        EVALFORGE_INPUT_ACCEPT_CHANGES: ${{ inputs.accept-changes }}
        EVALFORGE_INPUT_APPROVAL_LABEL: ${{ inputs.approval-label }}
        EVALFORGE_INPUT_DETAILS: ${{ inputs.details }}
        EVALFORGE_INPUT_VERBOSE: ${{ inputs.verbose }}
        EVALFORGE_INPUT_NO_DEFAULT_SLICES: ${{ inputs.no-default-slices }}
        EVALFORGE_INPUT_PLUGINS: ${{ inputs.plugins }}
        EVALFORGE_INPUT_FROM: ${{ inputs.from }}
        EVALFORGE_INPUT_METRIC: ${{ inputs.metric }}
        EVALFORGE_INPUT_HIGHER: ${{ inputs.higher }}
        EVALFORGE_INPUT_LOWER: ${{ inputs.lower }}
        EVALFORGE_INPUT_SLICE_BY: ${{ inputs.slice-by }}
        EVALFORGE_INPUT_OPTION: ${{ inputs.option }}
        EVALFORGE_INPUT_ID_COLUMN: ${{ inputs.id-column }}
        EVALFORGE_INPUT_LABEL_FROM: ${{ inputs.label-from }}
        EVALFORGE_INPUT_PRODUCER_VERSION: ${{ inputs.producer-version }}
        EVALFORGE_INPUT_SOURCE_REVISION: ${{ inputs.source-revision }}
        EVALFORGE_INPUT_DATASET_FINGERPRINT: ${{ inputs.dataset-fingerprint }}
        EVALFORGE_INPUT_METRIC_VERSION: ${{ inputs.metric-version }}
        EVALFORGE_INPUT_JSON: ${{ inputs.json }}
        EVALFORGE_INPUT_JUNIT: ${{ inputs.junit }}
        EVALFORGE_INPUT_SARIF: ${{ inputs.sarif }}
        EVALFORGE_INPUT_MARKDOWN: ${{ inputs.markdown }}
        EVALFORGE_INPUT_HTML: ${{ inputs.html }}
        EVALFORGE_INPUT_JOB_SUMMARY: ${{ inputs.job-summary }}
        EVALFORGE_INPUT_COMMENT: ${{ inputs.comment }}
        EVALFORGE_INPUT_COMMENT_KEY: ${{ inputs.comment-key }}
        EVALFORGE_INPUT_HISTORY_BRANCH: ${{ inputs.history-branch }}
        EVALFORGE_INPUT_GITHUB_TOKEN: ${{ inputs.github-token }}
