"""Case details from the promptfoo, DeepEval, Inspect and pydantic-evals adapters."""

import pytest

from evalforge_core import ConvertOptions, case_details, load_run
from support import EXPORTS, read_json, write_json


def load_details(path):
    """Return each case's details by label."""
    run = load_run(EXPORTS / path)
    by_id = case_details(run, ConvertOptions(), [(case, None) for case in run.cases.id])
    return {
        label: by_id[case, None] for case, label in zip(run.cases.id, run.cases.label, strict=True)
    }


def load_errors(path):
    return sorted(filter(None, (case.error for case in load_details(path).values())))


@pytest.mark.parametrize(
    "paths",
    [
        ("promptfoo/baseline.json", "promptfoo/baseline.jsonl"),
        ("deepeval/v4.3.1_errored.result.json", "deepeval/v4.3.1_errored.testrun.json"),
        ("inspect/candidate_regressed.eval", "inspect/candidate_regressed.json"),
    ],
)
def test_details_match_across_formats(paths):
    first, second = map(load_details, paths)
    assert first == second
    assert all(case.input and case.actual for case in first.values())


def test_promptfoo_details_include_vars_and_failed_assertions():
    case = load_details("promptfoo/weighted-assert-set.json")[
        "refunds: How long do I have to return a kettle?"
    ]
    assert case.input == "question: How long do I have to return a kettle?\ntier: plus"
    assert (case.actual, case.error) == ("Sorry, I am not sure about that.", None)
    assert case.failed_assertions[0] == 'icontains: Expected output to contain "30 days"'


def test_promptfoo_errors_match_rows_and_omit_stack():
    cases = load_details("promptfoo/provider-errors.json")
    assert all(label.partition(": ")[2] in case.input for label, case in cases.items())
    assert "Error: bot crashed" in load_errors("promptfoo/provider-errors.json")


def test_promptfoo_details_include_judge_reason(tmp_path):
    [row, *_] = read_json(EXPORTS / "promptfoo/baseline.json")["results"]["results"]
    row["gradingResult"]["componentResults"] = [
        {"pass": False, "reason": "Curt", "assertion": {"type": "llm-rubric", "value": "Is kind"}},
        {"pass": True, "reason": "Assertion passed", "assertion": {"type": "equals", "value": "A"}},
    ]
    [case] = load_details(write_json(tmp_path / "row.json", [row])).values()
    assert (case.failed_assertions, case.reasons) == (["llm-rubric: Is kind"], ["llm-rubric: Curt"])
    assert case.expected == "A"


def test_deepeval_details_include_reasons_and_errors():
    cases = load_details("deepeval/v4.3.1_candidate_regressed.result.json")
    assert (cases["kb-002"].input, len(cases["kb-002"].reasons)) == ("Can I pay by invoice?", 4)
    failed = [text for case in cases.values() for text in case.failed_assertions]
    assert "Faithfulness: 0.5, with a threshold of 0.7" in failed
    assert len(load_errors("deepeval/v4.3.1_errored.result.json")) == 5


def test_deepeval_details_include_turns_and_spans(tmp_path):
    conversations = load_details("deepeval/v4.3.1_conversational.testrun.json").values()
    assert all("\n" in case.input and case.actual and case.expected for case in conversations)
    first, second, *_ = read_json(EXPORTS / "deepeval/v4.3.1_baseline.result.json")["test_results"]
    span = {"name": "retrieve", "metrics_data": [{"name": "Step", "score": 1, "reason": "Found"}]}
    cases = load_details(write_json(tmp_path / "spans.json", [first, span, second]))
    assert ["Step: Found" in cases[c["name"]].reasons for c in (first, second)] == [True, False]
    assert cases[second["name"]].input == second["input"]


def test_inspect_details_include_target_and_errors():
    case = load_details("inspect/candidate_regressed.eval")["kb-002"]
    assert (case.input, case.failed_assertions) == ("Can I pay by invoice?", ["includes: I"])
    assert (case.expected[:8], case.actual[:9], case.reasons) == ("Invoices", "A courier", [])
    assert len(load_errors("inspect/candidate_errored.eval")) == 3


def test_pydantic_evals_details_include_errors_and_failed_assertions():
    crashed = load_details("pydantic-evals/candidate_failures.json")["kb-002"]
    assert (crashed.input, crashed.error) == (
        "Can I pay by invoice?",
        "TimeoutError: bot timed out",
    )
    assert len(load_errors("pydantic-evals/candidate_failures.json")) == 5
    wrong = load_details("pydantic-evals/candidate_regressed.json")["kb-002"]
    assert "EqualsExpected" in wrong.failed_assertions
    assert wrong.actual != wrong.expected
