"""Classification of metric names."""

import pytest

from evalforge_core.models.metric_names import parse_metric_name

NAMES = {
    ("score", "higher"): "faithfulness avg_chunk_recall token_f1 hit@5 ndcg_at_k rougeL isCorrect"
    " pass_rate_percent status_ok correct_doc_id relevance.relevance_score pass@1 bleu4"
    " no_rag.recall cached.recall recall.fares ci_passed",
    ("score", "lower"): "error_rate failure_rate wer eval_loss",
    ("score", "neutral"): "score rating on_time up_to_date latency_score attack_success_rate"
    " toxicity leaked not_correct false_match error_handling accuracy_drop 礼貌"
    " P@5 code config_a.tone jailbreak.success",
    ("tally", "higher"): "passed_cases num_correct total_passed",
    ("tally", "lower"): "error_count n_failed",
    ("measure", "lower"): "latency p95_latency_s avg_elapsed_seconds seconds execution_time cost"
    " time_to_first_token latencies_ms.p50 totalCost",
    ("measure", "neutral"): "total_tokens_est token_count",
    ("size", "neutral"): "total n n_samples total_questions dataset_size",
    ("count", "neutral"): "num_chunks answer_length tool_calls avg_attempts tokens_per_second",
    ("spread", "neutral"): "f1_std similarity/p90 min_recall",
    ("setting", "neutral"): "f1_threshold temperature top_k k status_code expected_conflict",
    ("stamp", "neutral"): "created_at run_date timestamp seed user_id",
}


@pytest.mark.parametrize("expected", NAMES)
def test_parse_metric_name_returns_kind_and_direction(expected):
    names = NAMES[expected].split()
    assert {name: parse_metric_name(name)[:2] for name in names} == dict.fromkeys(names, expected)


def test_parse_metric_name_in_attack_suite_makes_success_neutral():
    assert parse_metric_name("success", is_attack_suite=True).direction == "neutral"
    assert parse_metric_name("faithfulness", is_attack_suite=True).direction == "higher"
