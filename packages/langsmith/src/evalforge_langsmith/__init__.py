"""EvalForge's adapter for LangSmith's `evaluate(...).to_pandas()`."""

import re

from evalforge_core.kit import (
    Adapter,
    Columns,
    Parts,
    Source,
    TableAdapter,
    Vocabulary,
    column_names,
    hookimpl,
    loose,
    metric_spec,
    prefixed,
)

_OWN_COLUMN = re.compile(
    r"(inputs|outputs|reference|feedback)(\..*)?|error|execution_time|example_id|id"
    r"|index|unnamed:.*|"
)


def _classify_columns(columns: Columns) -> Parts:
    normalized = {loose(name): cells for name, cells in columns.items()}
    inputs = prefixed(columns, "inputs.")
    scores = {f"feedback.{key}": cells for key, cells in prefixed(columns, "feedback.").items()}
    scores |= {
        name: cells
        for name, cells in columns.items()
        if not _OWN_COLUMN.fullmatch(loose(name)) and metric_spec(name).role == "score"
    }
    return Parts(
        input=inputs,
        expected=prefixed(columns, "reference."),
        actual=prefixed(columns, "outputs."),
        scores=scores | {name: normalized[name] for name in normalized.keys() & {"execution_time"}},
        fields=inputs,
        error=normalized.get("error"),
        # `id` identifies the run, so it changes in each evaluation.
        recheck_id=normalized.get("example_id"),
    )


class LangSmithAdapter(TableAdapter):
    name = "langsmith"
    formats = "the data frame of an evaluation, as CSV, JSON or .xlsx"
    vocabulary = Vocabulary(parts=_classify_columns)

    def recognises(self, source: Source) -> bool:
        groups = {loose(name).partition(".")[0] for name in column_names(source) if "." in name}
        return groups >= {"inputs", "feedback"}


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [LangSmithAdapter()]
