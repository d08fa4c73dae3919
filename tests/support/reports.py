"""Reports that the tests of several formats share."""

import shlex
from collections import Counter
from functools import cache

from evalforge_core import (
    CaseDetails,
    CaseHistory,
    CaseResult,
    ConvertOptions,
    Step,
    Summary,
    gate,
    gate_files,
    load_report,
)
from evalforge_core.text import quote
from support import DATA, EXPORTS, build_policy, build_run, build_summary_run

HOSTILE = (
    "x\n::error::a\r\n::warning::b ##[error]c ##vso[task.complete]d \x1b[31me\x9b31m\x00\u2028 "
    "@name #12 `f` ``` g|h\\|i <script>alert(1)</script><img src=x onerror=alert(1)> "
    "\"'></td></details>]]> &amp; [j](k) **l** {0} end"
)
SECRET = "kept-out-of-reports"
_EXPORT_PAIRS = {
    "slices": ("promptfoo/candidate-regression.json", "promptfoo/baseline.json", "topic"),
    "variants": ("promptfoo/matrix-2x2.json", "promptfoo/matrix-2x2.json"),
    "new dataset": ("promptfoo/candidate-dataset-changed.json", "promptfoo/baseline.json"),
    "missing": ("ragas/candidate_judge_failures.records.json", "ragas/baseline.records.json"),
}
REPORT_NAMES = [*_EXPORT_PAIRS, "every outcome", "hostile", "hostile summary", "first release"]


@cache
def get_report(name):
    if name == "first release":
        return load_report(DATA / "formats/report-1.0.json")
    if name == "hostile summary":
        return build_report_with_text(HOSTILE)
    if name not in _EXPORT_PAIRS:
        return gate(*build_hostile_inputs()) if name == "hostile" else _build_every_outcome_report()
    candidate, baseline, *keys = _EXPORT_PAIRS[name]
    options = ConvertOptions(slice_by=tuple(keys))
    return gate_files(EXPORTS / candidate, EXPORTS / baseline, None, options=options)


def _build_every_outcome_report():
    """Gate summary metrics, with one check for each outcome."""

    def build_side(value, role):
        metadata = {"dataset_fingerprint": "data-7", "metric_version": "rubric-2", "owner": SECRET}
        identity = {"id": f"{role}-run", "source_revision": f"{role}-revision"}
        return build_summary_run(value, metadata=metadata, run=identity)

    gate_policy = build_policy(
        {"id": "good-side", "op": "lte", "value": 1},
        {"id": "soft", "op": "gte", "value": 0.85, "severity": "warning"},
        {"id": "typo", "metric": "qq", "op": "gte", "value": 0.5},
        {"id": "drop", "op": "delta_gte", "value": -0.02, "description": "Keep quality."},
    )
    return gate(build_side(0.8, "candidate"), build_side(0.9, "baseline"), gate_policy)


def build_hostile_inputs(text=HOSTILE):
    """Return a candidate, a baseline and a policy with `text` in every user-defined field."""

    def build_side(scores):
        artifact = build_run(
            {text: scores, f"{text}2": scores},
            ids=["a", "b", "a", "b"],
            variants=[text, text, "other", "other"],
            label=[text, "second"] * 2,
            slices={text: [text, "rest"] * 2},
            metadata={"dataset_fingerprint": text, "metric_version": text},
        )
        document = artifact.to_document()
        document["producer"] = {"name": text, "version": text}
        document["run"] = {"id": text, "source_revision": text}
        for name in (text, f"{text}2"):
            document["metrics"][name]["unit"] = text
        return type(artifact).model_validate(document)

    checks = [
        {"op": "no_regression", "value": 0},
        {"op": "no_regression", "value": 0, "by": text},
        {"op": "lte", "value": 1},
        {"op": "gte", "value": 0, "unit": "ratio"},
        {"op": "gte", "value": 0, "where": {text: f"no {text}"}},
        {"op": "gte", "value": 0, "metric": f"no {text}"},
    ]
    gate_policy = build_policy(
        *({"metric": text, "description": text} | c for c in checks), name=text
    )
    return build_side([0, 1, 0, 1]), build_side([1, 0, 1, 1]), gate_policy


@cache
def build_large_report(text="case", metrics=12, slices=200):
    """Return a report like that of 100,000 cases, without the cost of gating them."""
    report = get_report("slices")
    failed = next(check for check in report.checks if check.slice and check.blocks)
    cases = [build_case(f"{text} {n}", row=n) for n in range(2500)]
    checks = [
        failed.model_copy(update={"id": f"m{m}", "metric": f"m{m}", "slice": {"k": f"{text} {s}"}})
        for m in range(metrics)
        for s in range(slices)
    ]
    return build_report(cases).model_copy(update={"checks": checks})


def build_case(label, status="broken", *, topic="refunds", row=1, metric="accuracy", **fields):
    baseline, candidate = {"broken": (1, 0), "fixed": (0, 1)}.get(status, (1, 1))
    defaults = {
        "story": "passed 5 of 5 before, failed 1 of 1 now" if status == "broken" else "",
        "worse_by": baseline - candidate,
        "slices": {"topic": [topic]},
        "history": [CaseHistory(metric=metric, baseline=[baseline] * 5, candidate=[candidate])],
        "file": "results.json",
    }
    return CaseResult(id=f"{label}{row}", label=label, status=status, row=row, **defaults | fields)


def build_report(cases, *, passed=False, counts=None, **summary):
    """Return a report with `cases` and the fields in `summary`, for layout tests."""
    steps = [Step(purpose="If intended", command="evalforge accept results.json")]
    defaults = {"reason": "2 cases broke.", "shown": ["broken"], "next_steps": steps}
    fields = {
        "passed": passed,
        "summary": Summary(**defaults | summary),
        "cases": cases,
        "case_counts": counts or dict(Counter(case.status for case in cases)),
    }
    return _build_sliced_report().model_copy(update=fields)


@cache
def _build_sliced_report():
    topics = {"topic": ["billing", "refunds", "shipping"] * 2}
    baseline, candidate = (
        build_run({"accuracy": x * 2}, slices=topics) for x in ([1, 1, 1], [1, 0, 1])
    )
    check = {"metric": "accuracy", "op": "no_regression", "value": 0.02, "confidence": 0.9}
    return gate(candidate, baseline, build_policy(check, check | {"by": "topic"}))


def build_detailed_case(
    label, answer="No, sale items are final.", baseline_answer="Yes, sale items are fine.", **fields
):
    shared = {"input": "May I send it back?", "expected": "Yes"}
    details = CaseDetails(
        **shared, actual=answer, failed_assertions=["contains Yes"], reasons=["It refuses."]
    )
    baseline = CaseDetails(**shared, actual=baseline_answer)
    return build_case(label, details=details, baseline_details=baseline, **fields)


def build_report_with_text(text):
    """Return a report with `text` in every part of its summary and cases."""
    sentence = f"Of {quote(text)}."
    case = build_detailed_case(
        text, f"{text} new", f"{text} old", topic=text, metric=text, file=text
    )
    case = case.model_copy(update={"variant": text, "story": sentence})
    steps = [Step(purpose="See why", command=shlex.join(["evalforge", "explain", text]))]
    lists = {"findings": [sentence], "warnings": [sentence], "remarks": [f"{quote(text)} moved."]}
    return build_report([case], reason=sentence, next_steps=steps, **lists)
