"""`nox` runs lint, types and tests. `nox --list` shows the longer, optional sessions."""

from pathlib import Path

import nox

nox.options.default_venv_backend = "uv|virtualenv"
nox.options.sessions = ["check"]

PROJECT = nox.project.load_toml("pyproject.toml")
PYTHON = Path(".python-version").read_text().strip()


def install_project(session: nox.Session) -> None:
    session.install("--require-hashes", "-r", "requirements/dev.txt")
    session.install("--no-deps", "-e", ".")


@nox.session
def check(session: nox.Session) -> None:
    """Lint, types, import rules and tests."""
    install_project(session)
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session(venv_backend="uv")
def lowest(session: nox.Session) -> None:
    """The tests at the lowest declared version of each dependency."""
    session.install(*nox.project.dependency_groups(PROJECT, "dev"))
    minimum_pins = [
        requirement.replace(">=", "==") for requirement in PROJECT["project"]["dependencies"]
    ]
    session.install(*minimum_pins, "-e", ".")
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def installs(session: nox.Session) -> None:
    """Gate a real export after installing the last commit by each method."""
    session.install("uv")
    session.run("python", "tools/check_installs.py")


@nox.session
def evaluators(session: nox.Session) -> None:
    """Run the current evaluators: compare aggregates, and test each recheck recipe."""
    install_project(session)
    for script in ("drift", "rechecks"):
        session.run("python", f"tools/evaluators/{script}.py", "build/evaluators", *session.posargs)


@nox.session
def bench(session: nox.Session) -> None:
    """Time and memory against the peer, which is installed in a separate environment."""
    session.install("--require-hashes", "-r", "requirements/runtime.txt")
    # Installed as the peer is: an editable install adds a `sys.path` entry for each package.
    session.install("--no-deps", ".", "uv")
    peer = Path(session.create_tmp(), "peer")
    session.run("uv", "venv", "--quiet", "--allow-existing", str(peer))
    session.run(
        "uv", "pip", "install", "--quiet", "-p", str(peer), "evalforge-ci==0.6.0", "--no-config"
    )
    session.run(
        "python",
        "-m",
        "compileall",
        "-q",
        session.virtualenv.location,
        silent=True,
        success_codes=[0, 1],
    )
    Path("build/bench").mkdir(parents=True, exist_ok=True)
    path_options = ["--directory", "build/bench", "--peer", str(peer / "bin" / "evalforge")]
    session.run("python", "tools/benchmarks/speed.py", *path_options, *session.posargs)
    if not session.posargs:
        session.run("python", "tools/benchmarks/action_install.py")


@nox.session
def error_rates(session: nox.Session) -> None:
    """How often the built-in policy blocks unchanged and regressed runs."""
    install_project(session)
    session.run("python", "tools/benchmarks/error_rates.py")


@nox.session
def history(session: nox.Session) -> None:
    """The accuracy and time of `history` and `bisect`, beside Apache Otava, git and `json`."""
    install_project(session)
    otava = Path(session.create_tmp(), "otava")
    # apache-otava 0.8.0 requires Python below 3.15.
    session.run("uv", "venv", "--quiet", "--allow-existing", "--python", "3.14", str(otava))
    session.run(
        "uv", "pip", "install", "--quiet", "-p", str(otava), "apache-otava==0.8.0", "--no-config"
    )
    path_options = ["--directory", "build/history", "--otava", str(otava / "bin" / "python")]
    session.run("python", "tools/benchmarks/history.py", *path_options, *session.posargs)


@nox.session
def fuzz(session: nox.Session) -> None:
    """Fuzz each reader, or those named, for `--seconds` each (default: 600)."""
    install_project(session)
    session.run("python", "tools/fuzz.py", *session.posargs)


@nox.session
def mutants(session: nox.Session) -> None:
    """List the mutants of the gate, digest and statistics that survive the tests."""
    install_project(session)
    session.run("python", "tools/mutants.py", *session.posargs)


@nox.session
def pin(session: nox.Session) -> None:
    """Rewrite the hashed pins in requirements/."""
    session.install("uv")
    sources = {
        "runtime": ["pyproject.toml"],
        "dev": ["pyproject.toml", "--group", "dev"],
        "build": ["--group", "build"],
        "installer": ["--group", "installer"],
        "runner": ["--group", "runner"],
    }
    for name, source in sources.items():
        session.run(
            *("uv", "pip", "compile", *source, "--universal", "--python-version", PYTHON),
            *("--generate-hashes", "--no-header", "--no-annotate", "--quiet", *session.posargs),
            *("--output-file", str(Path("requirements", f"{name}.txt"))),
        )
