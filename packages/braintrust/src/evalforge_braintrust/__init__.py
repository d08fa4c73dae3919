"""EvalForge's adapter for Braintrust's local results."""

from functools import partial
from typing import Any

from evalforge_core.kit import (
    NOT_APPLICABLE,
    Adapter,
    Columns,
    Export,
    InputError,
    MetricSpec,
    Parts,
    Rows,
    Source,
    TableAdapter,
    Vocabulary,
    counted,
    hookimpl,
    members,
    metric_spec,
    quote,
    read_score,
    read_table,
)


def _get_metric_spec(name: str) -> MetricSpec:
    """Treat a higher score as better, unless `name` suggests the opposite."""
    return MetricSpec(direction=metric_spec(f"{name} passed").direction)


def _classify_columns(columns: Columns, classifiers: set[str] | None = None) -> Parts:
    """Assign a role to each of `columns`, and add the names of classifiers to `classifiers`."""
    if classifiers is not None:
        classifiers.update(members(columns.get("classifications", ())))
    metadata = members(columns.get("metadata", ()))
    failures = members(metadata.pop("scorer_errors", ()))
    # A scorer returns null to skip a case. A failed scorer's key is absent.
    scores = {
        name: [NOT_APPLICABLE if score is None else score for score in cells]
        for name, cells in members(columns.get("scores", ()), default="").items()
    }

    errors = columns.get("error")
    if tracebacks := columns.get("exc_info"):
        errors = list(
            map(_describe_error, errors or [None] * len(tracebacks), tracebacks, strict=True)
        )

    def select_columns(*names: str) -> Columns:
        return {name: columns[name] for name in names if name in columns}

    return Parts(
        input=select_columns("input"),
        expected=select_columns("expected"),
        actual=select_columns("output"),
        scores={name: [None] * len(cells) for name, cells in failures.items()} | scores,
        reasons=failures,
        fields={**members(columns.get("input", ())), **select_columns("input", "tags"), **metadata},
        error=errors,
    )


def _describe_error(error: Any, traceback: Any) -> Any:
    """Use `traceback` if `error` reads as no error: `str(TimeoutError())` is empty."""
    if not isinstance(traceback, str) or not traceback.strip():
        return error
    if error and isinstance(read_score(str(error)), str):
        return error
    return f"The task raised {traceback.strip().splitlines()[-1]}"


def _record_summaries(export: Export) -> None:
    """Record the means in the CLI's output, which has one line per evaluation and no cases."""
    summaries = list(export.json_lines(dict[str, Any]))
    for summary in summaries:
        if isinstance(errors := summary.get("errors"), list):
            cause = f"the evaluation ended with {counted(len(errors), 'error')} and has no scores"
            raise InputError(cause, fix="fix the errors and run it again")
        prefix = f"{summary.get('project_name')}." if len(summaries) > 1 else ""
        for name, [score] in members([summary.get("scores")]).items():
            value = score.get("score") if isinstance(score, dict) else None
            if prefix + name in export.metrics or not isinstance(value, int | float | None):
                cause = "a score is not a number, or two evaluations of one project both report it"
                raise InputError(cause, fix="save the output of each evaluation to its own file")
            export.metrics[prefix + name] = _get_metric_spec(name)
            export.state_figure(prefix + name, value, weight=None)


class BraintrustAdapter(TableAdapter):
    name = "braintrust"
    formats = "an Eval's result as JSON; the output of `braintrust eval --jsonl`"
    vocabulary = Vocabulary(parts=_classify_columns, metric=_get_metric_spec)

    def recognises(self, source: Source) -> bool:
        preview = source.preview if isinstance(source.preview, dict) else {}
        summary = preview.get("summary") if "results" in preview else preview
        keys = summary.keys() if isinstance(summary, dict) else set()
        is_summary = keys >= {"project_name", "experiment_name", "comparison_experiment_name"}
        return is_summary or preview.keys() == {"eval_name", "errors"}

    def read(self, export: Export) -> Rows:
        preview = export.source.preview
        if not isinstance(preview, dict) or preview.keys() & {"summary", "results"}:
            classifiers: set[str] = set()
            parts = partial(_classify_columns, classifiers=classifiers)
            rows = read_table(export, Vocabulary(parts=parts, metric=_get_metric_spec))
            for name in sorted(classifiers):
                export.notes.append(f"Left out {quote(name)}: classifications are not scores.")
            return rows
        _record_summaries(export)
        return Rows(export.options)


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [BraintrustAdapter()]
