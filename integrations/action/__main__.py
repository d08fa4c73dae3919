"""The GitHub Action. It starts before the install, so it imports only the standard library."""

import os
import sys
import tempfile
import traceback
from pathlib import Path

import runner
from annotations import annotate_verdict
from comment import publish_comment
from environment import CHECKOUT, Environment
from gate import run_gate
from outcome import BUG, PASSED, NoVerdictError, Outcome
from step_inputs import Inputs, pop_inputs, pop_token

# These resolve only after `sys.path` is extended: with the checkout, and with the environment.
lazy from approval import check_approval
lazy from git_refs import fetch_base, fetch_trusted_ref
lazy from history_branch import Recorder, is_recordable

lazy from evalforge_ci.file_signatures import remove_reports


def main() -> int:
    sys.path.insert(1, str(CHECKOUT / "packages" / "ci" / "src"))
    token = pop_token()
    inputs = pop_inputs()
    warnings: list[str] = []
    try:
        outcome = _run_action(inputs, token, warnings)
    except NoVerdictError as error:
        outcome = error.to_outcome()
    except Exception:
        cause = f"this is a bug in EvalForge's Action; please report it\n{traceback.format_exc()}"
        outcome = NoVerdictError(cause, exit_code=BUG).to_outcome()
    if inputs["approval-label"]:
        outcome = outcome.replace_accept_flag(inputs["approval-label"])
    for warning in warnings:
        runner.write_annotation("warning", warning)
        outcome = outcome.add_warning(warning)

    exit_code, reason = outcome.exit_code, runner.sanitize_text(outcome.reason)
    passed = str(exit_code == PASSED).lower()
    runner.set_outputs({"exit-code": str(exit_code), "passed": passed, "reason": reason})
    runner.set_outputs({"status": outcome.status})
    if outcome.error_message:
        runner.write_annotation("error", outcome.error_message)
    else:
        runner.set_outputs(inputs.reports)
        if inputs["sarif"]:
            runner.set_outputs({"sarif-category": f"evalforge/{inputs.gate_key}/"})
        annotate_verdict(outcome)
    # An invalid boolean counts as true here, so that a stale verdict is replaced.
    if inputs["job-summary"] != "false":
        runner.append_summary(outcome.markdown)
    if inputs["comment"] != "false":
        publish_comment(outcome.markdown, inputs.gate_key, token, inputs["comment"] == "true")
    return exit_code


def _run_action(inputs: Inputs, token: str, warnings: list[str]) -> Outcome:
    """Run the gate. Append to `warnings`, which are published even if this raises."""
    _remove_reports(inputs)  # First, so that a failed install leaves no stale report.
    inputs.validate()
    if not os.environ.get("RUNNER_TEMP"):
        raise NoVerdictError("RUNNER_TEMP is not set", fix="set it to a temporary directory")
    temp_directory = Path(os.environ["RUNNER_TEMP"]).absolute()
    environment = Environment(temp_directory, inputs.get_lines("plugins"))
    environment.ensure_installed()
    runner.set_outputs({"command": environment.command.as_posix()})
    sys.path.insert(1, str(environment.site_packages))
    arguments, ref = inputs.build_arguments(), ""
    if inputs["trusted-ref"]:
        paths = inputs.get_lines("baseline") + inputs.get_lines("policy")
        ref = fetch_trusted_ref(inputs["trusted-ref"], paths, token)
        arguments.append(f"--trusted-ref={ref}")
    needs_base = inputs.runs_evaluator and inputs["against"] != "false"
    if needs_base and (base := fetch_base(inputs["against"], token)):
        arguments.append(f"--against={base}")
    is_approved = inputs["accept-changes"] == "true"
    if inputs["approval-label"] and (
        is_approved or runner.get_event_value("pull_request", "labels")
    ):
        is_approved, warning = check_approval(inputs, ref, token)
        warnings += filter(None, [warning])
    if is_approved:
        arguments.append("--accept-changes")
    if evaluator := inputs.parse_evaluator():
        arguments += ["--", *evaluator]
    with tempfile.TemporaryDirectory(dir=temp_directory, ignore_cleanup_errors=True) as directory:
        recorder = None
        if inputs["history-branch"] and is_recordable(inputs):
            recorder = Recorder(inputs, environment.python, Path(directory))
        if recorder and not inputs.runs_evaluator:
            recorder.record_results()  # First, since a recheck may overwrite the export.
        try:
            outcome = run_gate(environment.python, arguments, temp_directory)
        except Exception:
            _remove_reports(inputs)  # A gate may be killed after it has written them.
            raise
        if recorder:
            recorder.record_exports(outcome.exports)
            recorder.push_records(token)
            warnings += recorder.warnings
    return outcome


def _remove_reports(inputs: Inputs) -> None:
    """Delete the files at the report paths of `inputs` that EvalForge wrote."""
    remove_reports(map(Path, inputs.reports.values()))


if __name__ == "__main__":
    sys.exit(main())
