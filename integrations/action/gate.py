"""Runs `evalforge gate` or `evalforge run`."""

import json
import re
import subprocess
import tempfile
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path
from threading import Thread

import runner
from outcome import BLOCKED, BUG, INVALID, NOT_EVALUATED, PASSED, NoVerdictError, Outcome

_MAX_BUFFERED_LINES = 200
_DRAIN_TIMEOUT_SECONDS = 5
_EVALUATOR_OUTPUT = re.compile(r"Its output ends: .*")


def build_command(python: Path, subcommand: str) -> list[str]:
    return [str(python), "-I", "-X", "utf8", "-m", "evalforge_ci", subcommand]


def run_gate(python: Path, arguments: Sequence[str], temp_directory: Path) -> Outcome:
    """Run the subcommand `arguments[0]` with the remaining `arguments`."""
    with tempfile.TemporaryDirectory(prefix="evalforge-", dir=temp_directory) as directory:
        # The Action requests separate copies, since the inputs can disable any report.
        report_path, summary_path = Path(directory, "report.json"), Path(directory, "summary.md")
        command = build_command(python, arguments[0])
        command += [f"--report=json={report_path}", f"--report=markdown={summary_path}"]
        exit_code, lines = _run_and_log([*command, *arguments[1:]])
        if exit_code in (INVALID, BUG):
            raise NoVerdictError(_extract_last_error(lines), exit_code=exit_code)
        # Python exits with 1 on a crash too, and that must not look like a verdict.
        if exit_code not in (PASSED, BLOCKED) or not report_path.exists():
            cause = f"the gate ended with status {exit_code} and no report: see the log"
            raise NoVerdictError(cause, exit_code=BUG)
        report = json.loads(report_path.read_bytes())
        summary = report.get("summary") or {}
        reason, steps = summary.get("reason", ""), summary.get("next_steps", ())
        markdown = summary_path.read_text(encoding="utf-8")
        status = report.get("status") or NOT_EVALUATED
        exports = {
            suite.get("name", ""): kept["candidate"]
            for suite in report.get("suites") or [report]
            if (kept := (suite.get("evidence") or {}).get("exports"))
        }
        checks = report.get("checks", ())
        return Outcome(exit_code, markdown, reason, checks, status, "", steps, exports)


def _run_and_log(command: Sequence[str]) -> tuple[int, list[str]]:
    """Stream the output of `command` to the log. Return its exit code and last lines."""
    process = subprocess.Popen(
        command,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        errors="replace",
    )
    lines: deque[str] = deque(maxlen=_MAX_BUFFERED_LINES)

    def forward_output(output: Iterable[str]) -> None:
        for line in output:
            lines.append(line)
            runner.write_log(line)

    reader = Thread(target=forward_output, args=(process.stdout,), daemon=True)
    reader.start()
    exit_code = process.wait()
    reader.join(_DRAIN_TIMEOUT_SECONDS)  # A recheck's background process can keep the pipe open.
    return exit_code, list(lines)


def _extract_last_error(lines: list[str]) -> str:
    """Return the gate's last error in `lines`, without any output of the evaluator.

    The error is published in the comment, where GitHub does not mask secrets.
    """
    error_indexes = [index for index, line in enumerate(lines) if line.startswith("error: ")]
    if not error_indexes:
        return "the gate failed: see the log"
    error = "".join(lines[error_indexes[-1] :]).removeprefix("error: ")
    return _EVALUATOR_OUTPUT.sub("The log has the end of its output.", error)
