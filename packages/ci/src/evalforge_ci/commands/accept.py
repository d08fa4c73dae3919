"""`evalforge accept`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import parameters
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.exit_codes import PASSED
from evalforge_ci.locking import create_snapshot, create_suites_snapshot
from evalforge_core import DEFAULT_BASELINE, ConvertOptions, Rechecks, accept_files, accept_suites
from evalforge_core.flags import Flag
from evalforge_core.text import counted, plain_sentence, quote

_NO_CHANGES = "Nothing to accept: no case changed beyond noise."


@add_conversion_options
def run_command(
    run: Annotated[
        Path | None,
        typer.Argument(
            help="The run whose changes are intended. Default: the suites of evalforge.yaml."
        ),
    ] = None,
    *,
    suite: parameters.SuiteNames = None,
    case: Annotated[
        list[str] | None,
        typer.Option(Flag.CASE, metavar="LABEL", help="Accept only this case. Repeatable."),
    ] = None,
    baseline: Annotated[
        Path | None,
        typer.Option(
            Flag.BASELINE, Flag.BASELINE_SHORT, metavar="FILE", help=f"Default: {DEFAULT_BASELINE}."
        ),
    ] = None,
    policy: parameters.PolicyPath = None,
    recheck: parameters.RecheckFiles = None,
    recheck_with: parameters.RecheckCommand = None,
    recheck_timeout: parameters.RecheckTimeout = Rechecks.seconds,
    recheck_budget: parameters.RecheckBudget = None,
    force: Annotated[
        bool, typer.Option(Flag.FORCE, help="Even if over a tenth of the cases or scores is lost.")
    ] = False,
    options: ConvertOptions,
) -> int:
    """Record an intended change in the baseline. Other cases keep their history.

    \b
    Examples:
      evalforge accept results.json
      evalforge accept results.json --case "Can I return a sale item?"
    """
    arguments: dict[str, Any] = {
        "cases": case or (),
        "rechecks": Rechecks(recheck or (), recheck_with, recheck_timeout, budget=recheck_budget),
        "force": force,
        "options": options,
    }
    if run and not suite:
        path = baseline or DEFAULT_BASELINE
        output_files.validate_distinct_paths([path], [run, policy, *(recheck or ())])
        snapshot = create_snapshot([path])
        results = [("", path, *accept_files(run, baseline, policy, **arguments))]
    else:
        parameters.reject_files_with_suites(baseline, policy)
        snapshot = create_suites_snapshot(suite or ())
        accepted = accept_suites(
            suite or (), run=run, on_progress=console.print_progress, **arguments
        )
        results = [(f"Suite {quote(s.name)}: ", s.baselines[0], u, a) for s, u, a in accepted]
        paths = [path for _, path, _, _ in results]
        output_files.validate_distinct_paths(paths, [s.results for s, _, _ in accepted])
    contents = {p: b"".join(update.baseline.iter_json_chunks()) for _, p, update, _ in results}
    changed = {p: [content] for p, content in contents.items() if not _has_content(p, content)}
    output_files.write_all(changed, snapshot=snapshot)
    for title, path, update, acceptance in results:
        subject = counted(len(acceptance.cases), "changed case") if acceptance.cases else "the run"
        message = f"Accepted {subject}." if path in changed else _NO_CHANGES
        console.print_lines([plain_sentence(title) + message, *update.lines])
        console.print_notes(plain_sentence(title) + warning for warning in update.warnings)
    if changed:
        console.print_lines([f"Wrote {' and '.join(map(str, changed))}, to review and commit."])
    return PASSED


def _has_content(path: Path, content: bytes) -> bool:
    try:
        # git may have checked the file out with Windows line endings.
        return path.read_bytes().replace(b"\r\n", b"\n") == content
    except OSError:
        return False
