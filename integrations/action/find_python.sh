#!/usr/bin/env bash
# Sets the step output `python-path` to a Python 3.15 from the tool cache or PATH, if there is one.
set -euo pipefail

# The pinned wheels are for the final, GIL-enabled ABI.
print_executable='
import sys, sysconfig
if sys.version_info[:2] == (3, 15) and sys.version_info.releaselevel == "final":
    if not sysconfig.get_config_var("Py_GIL_DISABLED"):
        sys.stdout.write(sys.executable)'
tool_cache=${RUNNER_TOOL_CACHE:-/opt/hostedtoolcache}
for candidate in "$tool_cache"/Python/3.15.*/*/{bin/python3,python.exe} python3.15 python3 python; do
  # Run from /, so that a version manager's shim ignores the workspace's .python-version.
  python=$(cd / && "$candidate" -I -S -X utf8 -c "$print_executable" 2>/dev/null) || continue
  if [[ -n $python ]]; then
    echo "python-path=$python" >>"$GITHUB_OUTPUT"
    break
  fi
done
