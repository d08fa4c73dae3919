"""Regression tests for table layouts. All content is invented."""

import json

import pytest

from evalforge_core import ConvertOptions, InputError, convert, gate
from support import get_metric_values

QUESTIONS = ["When is the ferry?", "Can I bring a bike?", "Are dogs allowed?", "Where do I park?"]
ROWS = [{"question": question, "correct": n > 0} for n, question in enumerate(QUESTIONS)]


@pytest.fixture
def read(tmp_path):
    def convert_content(content, suffix="json", **options):
        path = tmp_path / f"results.{'csv' if isinstance(content, str) else suffix}"
        if not isinstance(content, str):
            content = "\n".join(map(json.dumps, content if suffix == "jsonl" else [content]))
        path.write_text(content, encoding="utf-8")
        return convert(path, options=ConvertOptions(**options)).artifact

    return convert_content


def build_csv(**columns):
    rows = zip(QUESTIONS, *(cells.split("|") for cells in columns.values()), strict=True)
    return "\n".join(map(",".join, [("question", *columns), *rows]))


@pytest.mark.parametrize(
    ("name", "good", "bad"),
    [
        ("quality", "good", "bad"),
        ("result", "Good", "Bad"),
        ("safety_label", "safe", "unsafe"),
        ("correct", "oui", "non"),
        ("resultado", "correcto", "incorrecto"),
        ("结果", "正确", "错误"),
    ],
)
def test_cells_verdict_words_are_scores(name, good, bad, read):
    before = read(build_csv(f1="1|1|1|1", **{name: f"{good}|{good}|{good}|{bad}"}))
    after = read(build_csv(f1="1|1|1|1", **{name: f"{bad}|{bad}|{bad}|{bad}"}))
    assert get_metric_values(before)[name] == 0.75
    assert not gate(after, before).passed


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("verdict", "hyvä|huono|hyvä|hyvä"),
        ("relevance", "HIGH|NOT_MUCH|LOW|HIGH"),
        ("grade", "A|B|C|D"),
    ],
)
def test_cells_unknown_verdicts_error_lists_all_words(name, cells, read):
    words = ",".join(f"{word}:SCORE" for word in dict.fromkeys(cells.lower().split("|")))
    with pytest.raises(InputError) as exc_info:
        read(build_csv(f1="1|1|1|1", **{name: cells}))
    assert f"words={words}" in exc_info.value.fix


@pytest.mark.parametrize("name", ["mood", "match_type", "risk_level", "expected_verdict"])
def test_cells_verdict_words_in_other_columns_remain_text(name, read):
    assert name not in get_metric_values(
        read(build_csv(f1="1|1|1|1", **{name: "good|bad|ja|good"}))
    )


def test_cells_emoji_or_deviation_is_ignored(read):
    assert get_metric_values(read(build_csv(f1="1.0 🟢|🟡 0.5|0.5 ± 0.1|0 ❌")))["f1"] == 0.5


def test_error_type_wrong_answer_retains_score(read):
    run = read(build_csv(f1="1|0.2|0.3|0", error_type="|missed_source|made up|ReadTimeout"))
    assert (get_metric_values(run)["f1"], get_metric_values(run)["error_rate"]) == (0.5, 0.75)


def test_json_lines_single_nested_run_yields_cases(read):
    run = read([{"date": "2027-01-02", "mrr": 0.5, "results": ROWS}], "jsonl")
    assert get_metric_values(run).items() >= {"correct": 0.75, "mrr": 0.5, "test_cases": 4}.items()


def test_json_lines_run_history_requires_rows_option(read):
    runs = [{"date": "2027-01-02", "results": ROWS}, {"date": "2027-01-03", "results": ROWS[:2]}]
    with pytest.raises(InputError, match="several lists"):
        read(runs, "jsonl")
    assert get_metric_values(read(runs, "jsonl", adapter_options={"rows": "-1"}))["correct"] == 0.5


def test_csv_labelled_runs_are_not_averaged(read):
    run = read("label,k,mrr\nsmall,5,0.9\nwide,8,0.5\nother,5,0.1")
    assert (
        get_metric_values(run).items()
        >= {"small.mrr": 0.9, "wide.mrr": 0.5, "other.mrr": 0.1}.items()
    )


def test_json_lines_labelled_summaries_are_not_averaged(read):
    runs = [{"label": "a", "summary": {"mrr": 0.9}}, {"label": "b", "summary": {"mrr": 0.1}}]
    assert get_metric_values(read(runs, "jsonl")) == {"a.summary.mrr": 0.9, "b.summary.mrr": 0.1}


def test_json_runs_with_per_question_measure_are_variants(read):
    runs = [{"name": name, "seconds_per_question": 2.5, "rows": ROWS} for name in ("flat", "tree")]
    run = read({"runs": runs})
    assert (get_metric_values(run)["correct"], run.cases.variants) == (0.75, ["flat", "tree"])


@pytest.mark.parametrize("name", ["no", "S.No", "latencia_segundos", "耗时"])
def test_gate_index_and_time_columns_do_not_block(name, read):
    before, after = (
        read(build_csv(f1="1|1|1|0", **{name: cells})) for cells in ("1|2|3|4", "5|6|7|8")
    )
    assert gate(after, before).passed


def test_identity_placeholder_id_is_ignored(read):
    assert (
        get_metric_values(read([{"id": "unknown", "f1": n / 4} for n in range(4)]))["test_cases"]
        == 4
    )


def test_json_dataset_next_to_results_is_ignored(read):
    dataset = [{"input": text, "search_params": {"price": 30}} for text in QUESTIONS]
    assert get_metric_values(read({"results": ROWS, "test_cases": dataset}))["correct"] == 0.75


def test_json_lists_with_mixed_layouts_are_pivoted_separately(read):
    checks = [{"input": text, "metric": "polite", "score": 0.5} for text in ("Hello", "Go away")]
    plain = [{"input": row["question"], "correct": row["correct"]} for row in ROWS]
    run = read({"manners": checks, "facts": plain})
    assert (
        get_metric_values(run).items() >= {"polite": 0.5, "correct": 0.75, "test_cases": 6}.items()
    )


def test_gate_skewed_scores_fail_only_on_new_outlier(read):
    before, after = (read(build_csv(f1=cells)) for cells in ("1|4|1|1", "1|4|95|1"))
    assert gate(before, before).passed
    assert not gate(after, before).passed


@pytest.mark.parametrize("field", ["dataset_fingerprint", "metric_version"])
@pytest.mark.parametrize("is_in_summary", [False, True])
@pytest.mark.parametrize("rows", [ROWS, []])
def test_summary_identity_at_any_level_is_compared(field, is_in_summary, rows, read):
    def build_run(name, **options):
        summary = {"accuracy": 0.75} | ({field: name} if is_in_summary else {})
        top_level = {} if is_in_summary else {field: name}
        return read({"summary": summary, "results": rows} | top_level, **options)

    assert build_run("v1").get_identity(field) == "v1"
    assert gate(build_run("v1"), build_run("v1")).passed
    assert not gate(build_run("v2"), build_run("v1")).passed
    with pytest.raises(InputError, match=field):
        build_run("v1", **{field: "v2"})


@pytest.mark.parametrize(
    "extra", [{"cited": "95%"}, {"judge": {"f1": 0.5}}, {"all_passed": True}, {"recall": "0.5"}]
)
def test_digest_with_top_level_numbers_ignores_other_values(extra, read):
    plain = {"accuracy": 0.9}
    for document in (plain | extra, {"summary": plain, "metric_version": "2"} | extra):
        assert len(read(document).metrics) == 2
        assert read(document).digest() == read(plain).digest()


def test_digest_without_top_level_numbers_covers_all_aggregates(read):
    assert read({"dense": {"f1": 0.5}}).digest() != read({"dense": {"f1": 0.6}}).digest()
