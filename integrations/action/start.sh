#!/usr/bin/env bash
# Runs __main__.py on EVALFORGE_PYTHON with the token on stdin, or reports NO VERDICT.
set -euo pipefail

python=$EVALFORGE_PYTHON token=${EVALFORGE_INPUT_GITHUB_TOKEN:-}
export -n python token
unset EVALFORGE_PYTHON EVALFORGE_INPUT_GITHUB_TOKEN

# setup-python can provide a build that does not start, for example in a musl container.
if "$python" -V &>/dev/null; then
  exec "$python" -I -B -X utf8 "${BASH_SOURCE[0]%/*}" <<<"$token"
fi

message='Python 3.15 was not found, and actions/setup-python could not provide it. Install it on PATH before this step.'
printf 'exit-code=2\npassed=false\nstatus=not_evaluated\nreason=%s\n' "$message" >>"$GITHUB_OUTPUT"
if [[ ${EVALFORGE_INPUT_JOB_SUMMARY:-} != false ]]; then
  printf '## ⛔ EvalForge: NO VERDICT\n\n%s\n' "$message" >>"${GITHUB_STEP_SUMMARY:-/dev/null}"
fi
echo "::error title=EvalForge::$message"
exit 2
