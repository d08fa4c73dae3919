"""Gates a real export after each installation method. Run it with `nox -s installs`."""

import json
import os
import re
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

ROOT = Path(__file__).parents[1]
EXPORTS = ROOT / "examples" / "ragas"
LIST_DISTRIBUTIONS = """
import importlib.metadata as m, json
installed = [d for d in m.distributions() if d.name.startswith("evalforge")]
is_typed = lambda d: any(f.name == "py.typed" for f in d.files)
print(json.dumps({d.name: [d.version, is_typed(d)] for d in installed}))
"""


def run_command(*command, **options):
    return subprocess.run(command, check=True, stdout=subprocess.PIPE, text=True, **options).stdout


def verify_install(method, scripts, expected):
    """Gate with `scripts`, and check for the local version `+src`, unique to this repository."""
    installed = json.loads(run_command(scripts / "python", "-I", "-c", LIST_DISTRIBUTIONS))
    assert sorted(installed) == sorted(expected), installed
    assert all(version.endswith("+src") and is_typed for version, is_typed in installed.values()), (
        installed
    )
    for name, code in (("baseline.csv", 0), ("regressed.csv", 1)):
        gate = [scripts / "evalforge", "gate", EXPORTS / name, "-b", EXPORTS / "baseline.csv"]
        process = subprocess.run(
            [*gate, "--verbose", "--html", "report.html"], capture_output=True, text=True
        )
        assert (process.returncode, "ragas" in process.stdout) == (code, True), process.stderr
    print(f"{method}: gated with {', '.join(sorted(installed))}")


def verify_pip_install(method, requirements, expected):
    environment = Path(re.sub(r"\W+", "-", method)).absolute()
    run_command(sys.executable, "-m", "venv", environment)
    run_command(environment / "bin/pip", "install", "--quiet", *requirements)
    verify_install(method, environment / "bin", expected)


def main():
    clone, bundle = Path("clone").absolute(), ["evalforge-suite"]
    run_command("git", "clone", "--quiet", ROOT, clone)
    url = f"git+{clone.as_uri()}"

    readme = (clone / "README.md").read_text(encoding="utf-8")
    assert "PASSED" in run_command(
        "bash", "-c", re.search(r"```sh\n(.*?)```", readme, re.DOTALL)[1], cwd=clone
    )
    verify_install("the README's command, pip install .", clone / ".venv/bin", bundle)

    verify_pip_install("pip from git", [url], bundle)

    tool_variables = {
        "UV_TOOL_DIR": str(Path("tools").absolute()),
        "UV_TOOL_BIN_DIR": str(Path("bin").absolute()),
    }
    run_command("uv", "tool", "install", "--quiet", url, env=os.environ | tool_variables)
    verify_install("uv tool from git", Path("tools/evalforge-suite/bin").absolute(), bundle)

    wheels = {}
    for member in sorted((clone / "packages").iterdir()):
        run_command(
            "uv", "build", "--quiet", "--wheel", member, "--out-dir", f"wheels/{member.name}"
        )
        name = tomllib.loads((member / "pyproject.toml").read_text())["project"]["name"]
        [wheels[name]] = Path("wheels", member.name).glob("*.whl")
    verify_pip_install("every member's wheel", wheels.values(), wheels)
    minimal_set = [f"evalforge-{name}" for name in ("core", "ci", "ragas")]
    verify_pip_install("core, CLI and one adapter", map(wheels.get, minimal_set), minimal_set)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as directory:
        os.chdir(directory)
        main()
