"""EvalForge's adapter for `mlflow.genai.evaluate`."""

import math

from evalforge_core.kit import (
    Adapter,
    Export,
    MetricSpec,
    Rows,
    Source,
    TableAdapter,
    Vocabulary,
    column_names,
    counted,
    hookimpl,
    loose,
    read_table,
)
lazy from evalforge_mlflow.columns import Classifier


def _read_rows(export: Export) -> Rows:
    classifier = Classifier(words=export.option("words"))
    rows = read_table(export, classifier.vocabulary)
    for name, counts in classifier.feedback_counts.items():
        if name in rows.scores:  # MLflow's mean is over all feedbacks, not over rows.
            rows.weights[name] = weights = rows.scores[name][:]
            for index in range(len(weights)):
                weights[index] = counts.get(index, 1)
    if classifier.has_reclassified_columns:
        former = Classifier(words=export.option("words"), uses_former_expectations=True)
        former_rows = read_table(Export(export.source, export.options), former.vocabulary)
        rows.former = list(zip(former_rows.ids, former_rows.native_ids, strict=True))
    if count := classifier.unreadable_row_count:
        export.notes.append(
            f"`assessments` is absent or unreadable in {counted(count, 'row')}, "
            "where only a scorer's last feedback is read."
        )
    return rows


class MLflowAdapter(TableAdapter):
    name = "mlflow"
    formats = "the `result_df` of a GenAI evaluation, as CSV or JSON"
    vocabulary = Vocabulary(parts=lambda columns: Classifier().classify_columns(columns))

    def recognises(self, source: Source) -> bool:
        names = set(map(loose, column_names(source)))
        return names >= {"trace_id", "request"} and any(name.endswith("/value") for name in names)

    def read(self, export: Export) -> Rows:
        rows = _read_rows(export)
        errored = rows.standard_metrics.get("errored") or [0.0] * len(rows)
        aggregates = {"predict_error_count": sum(errored)} if any(errored) else {}
        for name, cells in rows.scores.items():
            scorer, scores = name.removesuffix("/mean"), sorted(filter(math.isfinite, cells))
            if not set(scores) <= {0, 1}:
                # statistics.quantiles rounds differently, which would change stored digests.
                rank = 0.9 * (len(scores) - 1)
                low, high = scores[math.floor(rank)], scores[math.ceil(rank)]
                aggregates[f"{scorer}/p90"] = low + (high - low) * (rank % 1)
            pairs = zip(cells, errored, strict=True)
            if error_count := sum(math.isnan(cell) > failed for cell, failed in pairs):
                aggregates[f"{scorer}/error_count"] = error_count
        for name, value in aggregates.items():
            export.metrics[name] = MetricSpec(role="derived")
            export.state_figure(name, value, weight=None)
        return rows


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [MLflowAdapter()]
