"""Reads the samples that `lm_eval --log_samples` writes."""

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

from evalforge_core.kit import Adapter, Export, InputError, MetricSpec, Result, Source, hookimpl

EVALFORGE_API = 1
HIGHER_IS_BETTER = {"acc", "acc_norm", "exact_match", "f1"}


class LmEvalAdapter(Adapter):
    name = "lm-eval"
    formats = "samples_*.jsonl"
    options: ClassVar[Mapping[str, str]] = {"filter": "read only this answer filter's rows"}

    def recognises(self, source: Source) -> bool:
        first_row = source.preview
        return isinstance(first_row, dict) and first_row.keys() >= {"doc_id", "doc", "resps"}

    def read(self, export: Export) -> Iterator[Result]:
        for row in export.json_lines(dict[str, Any]):
            if not row.keys() >= {"doc_id", "doc", "filter", "metrics"}:
                raise InputError("a row is not a sample", fix="run a current lm_eval again")
            if export.option("filter") not in (None, row["filter"]):
                continue
            # Corpus metrics such as BLEU hold text here, not a score.
            scores = {m: row[m] for m in row["metrics"] if isinstance(row.get(m), int | float)}
            for name in scores.keys() & HIGHER_IS_BETTER:
                export.metrics[name] = MetricSpec(direction="higher")
            yield Result(
                case=row["doc"],
                scores=scores,
                label=f"doc {row['doc_id']}",
                variant=row["filter"],
                fields=row["doc"],
            )


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [LmEvalAdapter()]
