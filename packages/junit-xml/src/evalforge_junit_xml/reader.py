"""Conversion of a report's tests to results and case details."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import lru_cache
from sys import intern

from evalforge_core.kit import (
    NOT_APPLICABLE,
    CaseDetails,
    Cell,
    Export,
    MetricSpec,
    Result,
    Struct,
    column_use,
    counted,
    loose,
)
from evalforge_junit_xml.parser import Element, Outcome, parse_tests
from evalforge_junit_xml.properties import PropertyParser

# No property can have these keys: XML cannot contain NUL.
_PASSED, _SCORED_PASSED, _DURATION = "\0passed", "\0scored", "\0seconds"
_BUILT_IN_METRICS = {
    _PASSED: MetricSpec(name="junit_pass_rate", direction="higher", unit="ratio"),
    _SCORED_PASSED: MetricSpec(name="junit_scored_pass_rate", direction="higher", unit="ratio"),
    _DURATION: MetricSpec(name="junit_duration_s", unit="s", role="measure", range=None),
}
# An expected failure is a failure, or marking a broken test would hide it.
_OUTCOME_SCORES: dict[Outcome, Cell] = {
    "passed": 1.0,
    "failed": 0.0,
    "errored": 0.0,
    "xfailed": 0.0,
    "skipped": None,
}
_STANDARD_FIELDS = {
    "total_cost_usd": "cost_usd",
    **{name: name for name in ("cost_usd", "latency_ms", "input_tokens", "output_tokens")},
}
_MODEL_ROLES = {"model": "model", "judge_model": "judge"}
# pytest-repeat appends STEP-COUNT to a test's parameters.
_REPEAT_SUFFIX = re.compile(r"[-\[]([1-9]\d{0,5})-([2-9]|[1-9]\d{1,5})\]$")


class _Test(Struct, gc=False):
    """The data retained for each test until the end of the report. It excludes long text."""

    classname: str
    name: str
    is_pytest: bool
    outcome: Outcome
    duration_seconds: Cell
    scores: dict[str, float | None]
    fields: dict[str, str]
    has_properties: bool
    occurrence: int
    stem: str | None = None
    """`name` without the suffix of pytest-repeat, if every test of the function has one."""
    is_repeat: bool = False
    """Whether the report has every step of `stem`, so that the suffix is no parameter."""

    @property
    def function(self) -> tuple[str, str]:
        return self.classname, self.name.partition("[")[0]


def read_results(export: Export) -> Iterator[Result]:
    property_parser = PropertyParser(export)

    def convert_element(_: int, test: Element) -> _Test:
        duration: Cell = NOT_APPLICABLE
        with suppress(ValueError):
            duration = float(test.duration)
        for name, text in test.properties:
            if name in _MODEL_ROLES and text:
                export.models[_MODEL_ROLES[name]].add(text[:200])
        recorded = *property_parser.parse(test.properties), bool(test.properties), test.occurrence
        classname = intern(test.classname)
        return _Test(classname, test.name, test.is_pytest, test.outcome, duration, *recorded)

    tests, rerun_count = parse_tests(export, convert_element)
    _mark_repeats(tests)
    if count := sum(test.occurrence > 0 for test in tests):
        export.notes.append(
            f"{counted(count, 'test')} with an earlier test's name can pair only by order. "
            "Give each test its own name."
        )
    metrics = property_parser.build_metric_specs({" ".join(test.function) for test in tests})
    counts = Counter[str](test.outcome for test in tests) + Counter(rerun=rerun_count)
    for name in (*_OUTCOME_SCORES, "rerun") if tests else ():  # The last line of pytest's summary.
        key = f"\0count {name}"
        export.metrics[key] = MetricSpec(name=f"junit_{name}", unit="count", role="derived")
        export.state_figure(key, counts[name], weight=None)
    standard = {n: _STANDARD_FIELDS[loose(n)] for n in metrics if loose(n) in _STANDARD_FIELDS}
    export.metrics |= {name: spec for name, spec in metrics.items() if name not in standard}
    score_names = {name for name, spec in export.metrics.items() if spec.role == "score"}
    expected_scores: dict[tuple[str, str], set[str]] = defaultdict(set)
    for test in tests:
        if recorded := score_names.intersection(test.scores):
            expected_scores[test.function] |= recorded
    export.metrics |= _BUILT_IN_METRICS
    if not expected_scores:
        del export.metrics[_SCORED_PASSED]

    tests.reverse()
    while tests:  # Popping frees each test as its result is yielded.
        test = tests.pop()
        scores: dict[str, Cell] = {n: cell for n, cell in test.scores.items() if n in metrics}
        measures = {field: scores.pop(name) for name, field in standard.items() if name in scores}
        expected = expected_scores.get(test.function)
        if test.outcome != "passed":
            # Scores that other cases of the same function recorded are missing here.
            scores = dict.fromkeys(expected or ()) | scores
        scores[_PASSED], scores[_DURATION] = _OUTCOME_SCORES[test.outcome], test.duration_seconds
        if expected:
            scores[_SCORED_PASSED] = scores[_PASSED]
        result = _build_result(test, scores)
        # An ordinary test has no scores either, but only an aborted one is missing them.
        is_aborted = test.outcome == "errored" or (test.has_properties and test.outcome != "passed")
        result.unscored = not expected and is_aborted
        for field, cell in measures.items():
            setattr(result, field, cell)
        yield result


def _mark_repeats(tests: list[_Test]) -> None:
    """Set `stem` and `is_repeat` on the tests of each function that pytest-repeat ran."""
    functions = defaultdict(list)
    for test in tests:
        if test.is_pytest and test.name.endswith("]"):
            functions[test.function].append(test)
    for group in functions.values():
        matches = [m for test in group if (m := _REPEAT_SUFFIX.search(test.name))]
        if len(matches) < len(group) or len({match[2] for match in matches}) > 1:
            continue
        count, steps = int(matches[0][2]), defaultdict(set)
        if any(int(match[1]) > count for match in matches):
            continue
        for test, match in zip(group, matches, strict=True):
            test.stem = test.name[: match.start()] + ("]" if match[0][0] == "-" else "")
            steps[test.stem].add(match[1])
        is_complete = all(len(seen) == count for seen in steps.values())
        for test in group:
            test.is_repeat = is_complete


def _build_result(test: _Test, scores: dict[str, Cell]) -> Result:
    classname, function = test.function
    qualifier = classname.rpartition(".")[2] if test.is_pytest else classname
    is_qualified = not qualifier or test.name.startswith(classname)
    name = test.stem if test.stem and test.is_repeat else test.name
    case = [classname, name, test.occurrence] if test.occurrence else [classname, name]
    # A recheck by node id runs one step of a repeat, which pairs with its case through `former`.
    alias = [classname, test.stem if test.stem and not test.is_repeat else test.name]
    return Result(
        case=case,
        former=None if alias == case else (alias, None),
        scores=scores,
        label=name if is_qualified else f"{qualifier}::{name}",
        recheck_id=f"{_to_node_id(classname) if test.is_pytest else classname}::{test.name}",
        fields={"classname": classname, "function": function, "name": name} | test.fields,
        errored=test.outcome == "errored",
    )


@lru_cache(maxsize=256)
def _to_node_id(classname: str) -> str:
    """Convert `tests.test_bot.TestRefunds` to `tests/test_bot.py::TestRefunds`."""
    path = classname.split(".")
    classes: list[str] = []
    while len(path) > 1 and path[-1][:1].isupper():
        classes.insert(0, path.pop())
    return "::".join(["/".join(path) + ".py", *classes])


def read_details(export: Export, indexes: Collection[int]) -> dict[int, CaseDetails]:
    tests, _ = parse_tests(export, lambda i, test: _build_details(test) if i in indexes else None)
    return {index: details for index, details in enumerate(tests) if details}


def _build_details(test: Element) -> CaseDetails:
    texts = {column_use(name): text for name, text in test.properties}
    message = test.message or test.outcome
    errors = {"errored": message, "skipped": f"Skipped: {test.message}".removesuffix(": ")}
    failures = {"failed": [message], "xfailed": [f"Expected to fail: {message}"]}
    return CaseDetails(
        input=texts.get("input"),
        expected=texts.get("expected"),
        actual=texts.get("output"),
        failed_assertions=failures.get(test.outcome, []),
        reasons=[text for name, text in test.properties if column_use(name) == "reason"],
        error=errors.get(test.outcome) or texts.get("error"),
    )
