"""Convert pydantic-evals' cases and task failures to results."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import count

from evalforge_core.kit import Cell, Export, MetricSpec, Result, fingerprint, quote
from evalforge_pydantic_evals.schema import Case, Evaluator, EvaluatorFailure

PASS_RATE = "pydantic_evals_assertion_pass_rate"
GRADER_ERRORS = "pydantic_evals_grader_error_rate"

_ASSERTION = MetricSpec(direction="higher", unit="ratio", average="cases")
_JUDGE_SCORE = MetricSpec(direction="higher", average="cases")
_GEVAL_SCORE = MetricSpec(direction="higher", range=(1, 5), average="cases")
_SCORE = MetricSpec(average="cases")
_COUNTER = MetricSpec(unit="count", role="measure", range=None, average="cases")
_GRADER_ERRORS = MetricSpec(direction="lower", unit="ratio", role="measure")
_STANDARD_COUNTERS = ("cost", "input_tokens", "output_tokens")


class RunReader:
    def __init__(self, export: Export) -> None:
        self._export = export
        self._names_by_evaluator: dict[str, set[str]] = defaultdict(set)
        self._labels: set[str] = set()
        self._assertions: dict[str, list[bool]] = defaultdict(list)
        self._has_repeats = False
        self._indexes = count()

    def convert_cases(self, cases: Iterable[Case], failures: Iterable[Case]) -> Iterator[Result]:
        # A failed evaluator does not list its metrics, so infer them from the other cases.
        incomplete = []
        for case in cases:
            if case.evaluator_failures:
                incomplete.append((self._convert_case(case), case.evaluator_failures))
            else:
                yield self._convert_case(case)
        for result, evaluator_failures in incomplete:
            self._add_missing_scores(result, evaluator_failures)
            yield result
        for case in failures:
            result = self._convert_case(case)
            result.unscored = result.errored = True
            yield result
        self._export.metrics[GRADER_ERRORS] = _GRADER_ERRORS
        self._record_pass_rate()
        for name in sorted(self._labels):
            self._export.notes.append(f"Left out {quote(name)}: labels are text, not scores.")

    def _convert_case(self, case: Case) -> Result:
        scores: dict[str, Cell] = {}
        scoring = {}
        for name, outcome in (case.scores | case.assertions).items():
            evaluator = outcome.source.name if outcome.source else name
            scores[name] = outcome.value
            scoring[name] = fingerprint((outcome.source, outcome.evaluator_version))
            self._names_by_evaluator[evaluator].add(name)
            spec = _ASSERTION if name in case.assertions else _get_score_spec(outcome.source)
            self._export.metrics[name] = spec
        for name in case.metrics.keys() - _STANDARD_COUNTERS:
            key = f"{name}_count" if name in scores else name
            scores[key], self._export.metrics[key] = case.metrics[name], _COUNTER
        case_name = case.source_case_name or case.name
        if verdicts := [bool(outcome.value) for outcome in case.assertions.values()]:
            scores[PASS_RATE] = sum(verdicts) / len(verdicts)
            scoring[PASS_RATE] = "".join(sorted(scoring[name] for name in case.assertions))
            self._assertions[case_name] += verdicts
        scores[GRADER_ERRORS] = bool(case.evaluator_failures)
        self._has_repeats |= case.source_case_name is not None
        self._labels.update(case.labels)
        metadata = case.metadata if isinstance(case.metadata, dict) else {}
        return Result(
            case=(case.inputs, case.expected_output),
            own_id=case_name,
            label=case_name,
            index=next(self._indexes),
            scores=scores,
            scoring=scoring,
            fields={"name": case_name, "inputs": case.inputs, "metadata": metadata, **metadata},
            errored=False,
            latency_ms=case.task_duration and case.task_duration * 1000,
            cost_usd=case.metrics.get("cost"),
            input_tokens=case.metrics.get("input_tokens"),
            output_tokens=case.metrics.get("output_tokens"),
        )

    def _add_missing_scores(self, result: Result, failures: list[EvaluatorFailure]) -> None:
        missing: set[str] = set()
        for failure in failures:
            evaluator = failure.source.name if failure.source else failure.name
            if evaluator in self._names_by_evaluator:
                missing |= self._names_by_evaluator[evaluator] - result.scores.keys()
            else:  # It scored no case, so it may have been an assertion.
                missing |= {failure.name, PASS_RATE} if self._assertions else {failure.name}
        if any(self._export.metrics.get(name) is _ASSERTION for name in missing):
            missing.add(PASS_RATE)
        result.scores = {**result.scores, **dict.fromkeys(missing)}
        result.scoring = {**result.scoring, **dict.fromkeys(missing)}

    def _record_pass_rate(self) -> None:
        """Pool all assertions, as `averages()` does; with repeats, average each case first."""
        groups = list(self._assertions.values())
        if not groups:
            return
        if self._has_repeats:
            total, weight = math.fsum(sum(group) / len(group) for group in groups), len(groups)
        else:
            total, weight = sum(map(sum, groups)), sum(map(len, groups))
        self._export.metrics[PASS_RATE] = _ASSERTION
        self._export.state_figure(PASS_RATE, total / weight, weight=weight)


def _get_score_spec(source: Evaluator | None) -> MetricSpec:
    match source:
        case Evaluator("GEval", {"score_range": [int(low), int(high)]}) if low < high:
            return MetricSpec(direction="higher", range=(low, high), average="cases")
        case Evaluator("GEval"):
            return _GEVAL_SCORE
        case Evaluator("LLMJudge"):
            return _JUDGE_SCORE
    return _SCORE
