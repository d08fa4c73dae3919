"""`evalforge init`."""

import shlex
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from evalforge_ci import console, output_files
from evalforge_ci.commands import table_questions
from evalforge_ci.commands.conversion_options import add_conversion_options
from evalforge_ci.commands.convert import describe_unknown_directions, summarize_conversion
from evalforge_ci.commands.parameters import (
    Command,
    HistoryDirectory,
    Results,
    SuiteNames,
    reject_files_with_suites,
)
from evalforge_ci.exit_codes import PASSED
from evalforge_ci.file_signatures import is_stored_run
from evalforge_ci.locking import Snapshot, create_snapshot, create_suites_snapshot
from evalforge_ci.paths import is_nonempty_file
from evalforge_core import (
    DEFAULT_BASELINE,
    DEFAULT_POLICY,
    ConvertOptions,
    InputError,
    Suite,
    Update,
    init_files,
    init_suites,
    refresh_files,
)
from evalforge_core.flags import Flag
from evalforge_core.models.table_mapping import Question
from evalforge_core.text import plain_sentence, quote
lazy from evalforge_core import Runner, evaluate_runs, list_recent_runs

_HISTORY_RUNS = 5
_OVERWRITE_FIX = (
    f"use {Flag.ADD} for reruns, `evalforge accept` for a change, {Flag.REFRESH} to replace the "
    f"baseline, or {Flag.FORCE} to replace both files"
)


@add_conversion_options
def run_command(
    runs: Annotated[
        list[Path] | None,
        typer.Argument(
            help="Runs of an unchanged system, or a directory of them. Five is plenty. "
            "Default: the results of each suite of evalforge.yaml."
        ),
    ] = None,
    *,
    suite: SuiteNames = None,
    baseline: Annotated[
        Path,
        typer.Option(
            Flag.BASELINE, Flag.BASELINE_SHORT, metavar="FILE", help="Where to write the baseline."
        ),
    ] = DEFAULT_BASELINE,
    policy: Annotated[
        Path,
        typer.Option(
            Flag.POLICY, Flag.POLICY_SHORT, metavar="FILE", help="Where to write the policy."
        ),
    ] = DEFAULT_POLICY,
    run_count: Annotated[
        int | None,
        typer.Option(
            Flag.RUNS,
            metavar="N",
            min=1,
            help="Evaluate N times, with the suite's `run`, an evaluator's name or --command.",
        ),
    ] = None,
    history: HistoryDirectory = None,
    command: Command = None,
    results: Results = None,
    add: Annotated[
        bool, typer.Option(Flag.ADD, help="Add the runs to the baseline, as reruns.")
    ] = False,
    refresh: Annotated[
        bool, typer.Option(Flag.REFRESH, help="Replace the baseline and keep the policy.")
    ] = False,
    force: Annotated[
        bool,
        typer.Option(
            Flag.FORCE, help="Replace both files; with --add or --refresh, skip the guards."
        ),
    ] = False,
    options: ConvertOptions,
) -> int:
    """Write a baseline and a policy, to commit.

    \b
    Examples:
      evalforge init run-1.json run-2.json run-3.json
      evalforge init promptfoo --runs 5
      evalforge init nightly.json --add
    """
    if add and refresh:
        cause = f"{Flag.ADD} keeps the old runs and {Flag.REFRESH} drops them"
        raise InputError(cause, fix="choose one")
    if history:
        if runs or command or results or len(suite or ()) > 1:
            cause = f"{Flag.HISTORY} supplies the runs of one suite"
            raise InputError(cause, fix="leave out the other runs and suites")
        name = suite[0] if suite else None
        runs, run_count = list_recent_runs(history, run_count or _HISTORY_RUNS, suite=name), None
    if run_count and (runs or command or results):
        if not (add or refresh or force) and (baseline.exists() or policy.exists()):
            raise InputError(
                "it already exists",
                file=str(baseline if baseline.exists() else policy),
                fix=_OVERWRITE_FIX,
            )
        name, *arguments = [*map(str, runs or ())] or [""]
        runner = Runner(command, results, name or None, arguments)
        runs = evaluate_runs(runner, run_count, on_progress=console.print_progress)
    elif command or results:
        raise InputError(f"{Flag.COMMAND} needs a number of runs", fix=f"add {Flag.RUNS} 5")
    if suite or not runs:
        reject_files_with_suites(baseline != DEFAULT_BASELINE, policy != DEFAULT_POLICY)
        snapshot = create_suites_snapshot(suite or ())
        updates = init_suites(
            suite or (),
            runs or (),
            add=add,
            refresh=refresh,
            force=force,
            options=options,
            run_count=run_count,
            on_progress=console.print_progress,
        )
        _write_suites(updates, runs or [], snapshot)
        return PASSED
    output_files.validate_distinct_paths([baseline] if add or refresh else [baseline, policy], runs)
    snapshot = create_snapshot([baseline, policy])
    if not (add or refresh):
        for path in (baseline, policy):
            if path.exists() and not force:
                raise InputError("it already exists", file=str(path), fix=_OVERWRITE_FIX)
        _require_yaml_suffix(policy)

    def build_update(options: ConvertOptions) -> Update:
        if not (add or refresh):
            return init_files(runs, options=options)
        policy_path = policy if policy.exists() else None
        return refresh_files(runs, baseline, policy_path, add=add, force=force, options=options)

    update = build_update(options)
    questions, answered = [] if add else _list_questions(update), set[str]()
    while table_questions.is_interactive() and questions:  # A scored column may lack a direction.
        if choices := table_questions.ask_questions(questions):
            options = table_questions.apply_choices(options, choices)
            update = build_update(options)
        answered.update(question.text for question in questions)
        questions = [q for q in _list_questions(update) if q.text not in answered]
    rerun = ["evalforge", "init", *map(str, runs), *[Flag.REFRESH] * refresh]
    rerun += [Flag.BASELINE, str(baseline)] * (baseline != DEFAULT_BASELINE)
    rerun += [Flag.POLICY, str(policy)] * (policy != DEFAULT_POLICY)
    if any(question.is_blocking for question in questions):
        assert update.conversion is not None
        console.print_notes(summarize_conversion(update.conversion))
        rerun += [Flag.FORCE] * force
        console.print_notes(table_questions.format_settling_command(questions, rerun, options))
        raise InputError("the mapping is uncertain, so nothing was written", fix="run that command")
    contents = {baseline: update.baseline.iter_json_chunks()}
    if not (add or refresh):
        contents[policy] = iter([(update.policy_yaml or "").encode()])
    output_files.write_all(contents, back_up=_find_unrelated_files([baseline]), snapshot=snapshot)
    assert update.conversion is not None
    notes = () if add else summarize_conversion(update.conversion)
    console.print_notes([*notes, *update.warnings])
    if questions:
        rerun += [Flag.FORCE] * (force or not refresh)
        console.print_notes(table_questions.format_settling_command(questions, rerun, options))
    gate = ["evalforge", "gate", "NEW-RUN"]
    if run_count:
        gate = ["evalforge", "run", *runner.to_arguments()]
    if (baseline, policy) != (DEFAULT_BASELINE, DEFAULT_POLICY):
        index = 2 if run_count else 3  # An evaluator's arguments stay last.
        gate[index:index] = [Flag.BASELINE, str(baseline)] + [
            Flag.POLICY,
            str(policy),
        ] * policy.exists()
    written = f"Wrote {' and '.join(map(str, contents))}, to review and commit."
    console.print_lines([*update.lines, written, "Gate each new run with:"])
    console.print_lines([f"  {shlex.join(gate)}"])
    return PASSED


def _list_questions(update: Update) -> list[Question]:
    table = update.conversion.artifact.table if update.conversion else None
    return list(table.questions) if table else []


def _write_suites(
    updates: list[tuple[Suite, Update]], runs: list[Path], snapshot: Snapshot
) -> None:
    contents: list[tuple[Path, Iterable[bytes]]] = []
    for suite, update in updates:
        if question := next((q for q in _list_questions(update) if q.is_blocking), None):
            settings = (
                f"`{c.arguments[1].replace('=', ': ', 1)}` if {c.label}" for c in question.choices
            )
            fix = f"add to the suite's `option` {', or '.join(settings)}"
            raise InputError(question.text, place=f"suite {quote(suite.name)}", fix=fix)
        contents.append((suite.baselines[0], update.baseline.iter_json_chunks()))
        if suite.policy and update.policy_yaml:
            _require_yaml_suffix(suite.policy)
            contents.append((suite.policy, [update.policy_yaml.encode()]))
    paths = [path for path, _ in contents]
    output_files.validate_distinct_paths(paths, [*runs, *(suite.results for suite, _ in updates)])
    back_up = _find_unrelated_files(suite.baselines[0] for suite, _ in updates)
    output_files.write_all(dict(contents), back_up=back_up, snapshot=snapshot)
    for suite, update in updates:
        title = plain_sentence(f"Suite {quote(suite.name)}:")
        console.print_lines([title, *(f"  {line}" for line in update.lines)])
        if mapping := update.baseline.stored.options.mapping:
            console.print_notes(table_questions.describe_mapping(mapping))
        warnings = [*describe_unknown_directions(update.baseline), *update.warnings]
        console.print_notes(f"{title} {warning}" for warning in warnings)
    verb = "run" if any(suite.runner for suite, _ in updates) else "gate"
    written = f"Wrote {', '.join(map(str, paths))}, to review and commit."
    console.print_lines([written, "Gate new results with:", f"  evalforge {verb}"])


def _find_unrelated_files(baselines: Iterable[Path]) -> list[Path]:
    return [path for path in baselines if is_nonempty_file(path) and not is_stored_run(path)]


def _require_yaml_suffix(policy: Path) -> None:
    if policy.suffix.lower() not in (".yaml", ".yml"):
        cause = "the starter policy is YAML"
        raise InputError(cause, file=str(policy), fix="end its name in .yaml")
