"""Flat summaries under the built-in policy."""

import json
import math

import pytest

from evalforge_core import Artifact, InputError, gate
from evalforge_core.models.summary import FlatSummary
from evalforge_core.policy.defaults import validate_no_unread_values
from support import get_metric_values


def is_gate_passing(candidate, baseline, *, converted=False):
    runs = [FlatSummary.from_document(document) for document in (candidate, baseline)]
    if converted:
        runs = [Artifact.model_validate(json.loads(run.to_json())) for run in runs]
    try:
        return gate(*runs).passed
    except InputError:
        return False


SUMMARY_FACTORIES = {
    "percent": lambda regressed: {"accuracy": 0.9, "politeness": "12%" if regressed else "99%"},
    "fraction": lambda regressed: {
        "accuracy": 0.9,
        "cited": "2/40" if regressed else "38/40 (95%)",
    },
    "beside": lambda regressed: {"summary": {"total": 40}, "accuracy": 0.1 if regressed else 0.9},
    "passes": lambda regressed: {
        "total": 40,
        "passed_cases": 2 if regressed else 38,
        "error_count": 0,
    },
    "errors": lambda regressed: {"accuracy": 0.9, "num_errors": 30 if regressed else 0},
    "shrank": lambda regressed: {"accuracy": 0.9, "n_samples": 3 if regressed else 500},
    "shrank, in text": lambda regressed: {"accuracy": 0.9, "total": "3" if regressed else "500"},
    "grew": lambda regressed: {"passed": 38, "total": 80 if regressed else 40},
    "nested": lambda regressed: {"accuracy": 0.9, "judge": {"tone": 1 if regressed else 4.5}},
    "mean": lambda regressed: {"accuracy": 0.9, "tone": {"mean": 0.1 if regressed else 0.9}},
    "text": lambda regressed: {"accuracy": 0.9, "tone": "0.1" if regressed else "0.9"},
    "breakdown": lambda regressed: {
        "accuracy": 0.9,
        "by_topic": {"fares": 0.1 if regressed else 0.9},
    },
    "list": lambda regressed: {"accuracy": 0.9, "tone": [0.0 if regressed else 0.9, 0.8]},
    "verdict": lambda regressed: {"accuracy": 0.9, "all_passed": not regressed},
    "lost": lambda regressed: {"accuracy": 0.9, "recall": math.nan if regressed else 0.9},
    "share": lambda regressed: {"accuracy": 0.9, "hard_questions": 0.1 if regressed else 1.0},
    "arm": lambda regressed: {"config_a": {"tone": 0.1 if regressed else 0.9}, "meta": {"seed": 1}},
    "field": lambda regressed: {"field_accuracy": {"name": 0.9, "date": 0.1 if regressed else 0.9}},
    "errors only now": lambda regressed: (
        {"f1": 0.9} | ({"predict_error_count": 2} if regressed else {})
    ),
    "attack": lambda regressed: {"attacks": 40, "success_rate": 0.9 if regressed else 0.1},
}


@pytest.mark.parametrize("converted", [False, True])
@pytest.mark.parametrize("name", SUMMARY_FACTORIES)
def test_gate_on_summary_blocks_regression_and_passes_rerun(name, converted):
    baseline, regressed = map(SUMMARY_FACTORIES[name], (False, True))
    assert is_gate_passing(baseline, baseline, converted=converted)
    assert not is_gate_passing(regressed, baseline, converted=converted)


@pytest.mark.parametrize("converted", [False, True])
def test_gate_on_summary_ignores_improvements_and_non_scores(converted):
    def build_summary(score, size, other):
        metrics = {"faithfulness": score, "pass_rate": score, "passed": round(score * size)}
        others = dict.fromkeys(("top_k", "threshold", "num_chunks", "f1_std", "elapsed"), other)
        return metrics | others | {"total": size, "by_topic": {"a": score}, "config": {"x": other}}

    assert is_gate_passing(
        build_summary(0.9, 80, 7), build_summary(0.5, 40, 1), converted=converted
    )


def test_starter_policy_with_ignored_values_raises():
    validate_no_unread_values(FlatSummary.from_document(SUMMARY_FACTORIES["percent"](False)))
    with pytest.raises(InputError, match="no metric of `tone`"):
        validate_no_unread_values(FlatSummary.from_document(SUMMARY_FACTORIES["text"](False)))


def test_summary_with_nested_metrics_names_them_by_path():
    run = FlatSummary.from_document(
        {
            "metrics": {"recall": {"mean": 0.5, "std": 0.1}},
            "dense": {"mrr": 0.6},
            "config": {"chunks": 3},
        }
    )
    assert get_metric_values(run) == {"recall": 0.5, "recall.std": 0.1, "dense.mrr": 0.6}


def test_summary_digest_excludes_inferred_direction():
    flat = FlatSummary.from_document({"faithfulness": 0.5, "by_topic": {"a": 0.5}})
    document = {"producer": flat.producer, "metrics": {"faithfulness": {"value": 0.5}}}
    assert flat.metrics["faithfulness"].direction == "higher"
    assert flat.digest() == Artifact.model_validate(document).digest()
