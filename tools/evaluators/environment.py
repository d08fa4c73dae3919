"""Installs the current evaluators, and runs them without telemetry or a network."""

import os
import re
import subprocess
import sys
from pathlib import Path

SCRIPT_DIRECTORY = Path(__file__).parent
NO_TELEMETRY = {
    "PROMPTFOO_DISABLE_TELEMETRY": "1",
    "PROMPTFOO_DISABLE_UPDATE": "1",
    "PROMPTFOO_DISABLE_SHARING": "1",
    "PROMPTFOO_DISABLE_REMOTE_GENERATION": "1",
    "PROMPTFOO_CONFIG_DIR": ".promptfoo",
    "RAGAS_DO_NOT_TRACK": "true",
    "DEEPEVAL_TELEMETRY_OPT_OUT": "1",
    "DEEPEVAL_UPDATE_WARNING_OPT_IN": "0",
    "ERROR_REPORTING": "0",
    "HF_HUB_DISABLE_TELEMETRY": "1",
    "HF_HUB_OFFLINE": "1",
}
REQUIREMENTS = {
    # Ragas 0.4.3 does not import with a later langchain-community.
    "ragas": ["ragas", "langchain-community<0.4.2"],
    "deepeval": ["deepeval"],
    "inspect": ["inspect-ai"],
    "lm-eval": ["lm-eval"],
    "pytest": ["pytest", "pytest-repeat"],
    "pydantic-evals": ["pydantic-evals"],
}


def install(name, root):
    """Install evaluator `name` under `root`, and return its bin directory."""
    prefix = root / f"{name}-tools"
    if name == "promptfoo":
        npm = ["npm", "install", "--silent", "--prefix", prefix, "promptfoo@latest"]
        subprocess.run(npm, check=True, env=os.environ | NO_TELEMETRY)
        return prefix / "node_modules/.bin"
    subprocess.run(["uv", "venv", "-q", "--allow-existing", prefix], check=True)
    subprocess.run(
        ["uv", "pip", "install", "-q", "-U", "-p", prefix, *REQUIREMENTS[name]], check=True
    )
    return prefix / "bin"


def read_code_blocks(name, heading=""):
    """Return the code blocks that follow `heading` on the page of evaluator `name`."""
    page = (SCRIPT_DIRECTORY.parents[1] / f"docs/evaluators/{name}.md").read_text(encoding="utf-8")
    return re.findall(r"```\w+\n(.*?)```", page[page.index(heading) :], re.DOTALL)


def run_offline(command, bin_directory, cwd, exit_codes=(0,), **variables):
    """Run `command` without telemetry (on Linux, without a network), and return its output."""
    isolate = ["unshare", "-n" if os.geteuid() == 0 else "-rn"] if sys.platform == "linux" else []
    path = os.pathsep.join(
        [str(bin_directory), str(Path(sys.executable).parent), os.environ["PATH"]]
    )
    process = subprocess.run(
        [*isolate, *(["sh", "-c", command] if isinstance(command, str) else command)],
        cwd=cwd,
        env=os.environ | NO_TELEMETRY | {"PATH": path} | variables,
        capture_output=True,
        text=True,
    )
    if process.returncode not in exit_codes:
        sys.exit(f"{process.stdout}{process.stderr}\n{command} exited with {process.returncode}")
    return process.stdout + process.stderr
