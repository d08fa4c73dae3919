"""Table layouts of custom evaluators. All content is invented."""

import json
import math

import pytest

from evalforge_core import ConvertOptions, InputError, case_details, convert, gate
from evalforge_core.tabular import formats
from support import get_metric_values

QUESTIONS = ["When is the ferry?", "Can I bring a bike?", "Are dogs allowed?", "Where do I park?"]
ROWS = [{"question": question, "correct": n > 0} for n, question in enumerate(QUESTIONS)]


@pytest.fixture
def read(tmp_path):
    def convert_content(content, option=None, **options):
        is_text = isinstance(content, str)
        path = tmp_path / ("results.csv" if is_text and content[0] != "{" else "results.json")
        path.write_text(content if is_text else json.dumps(content), encoding="utf-8")
        return convert(
            path, options=ConvertOptions(adapter_options=option or {}, **options)
        ).artifact

    return convert_content


def get_scores(run):
    return {
        name: pytest.approx(value, abs=1e-3)
        for name, value in get_metric_values(run).items()
        if not run.cases or (run.get_column(name) and run.get_column(name).role == "score")
    }


def to_json_lines(records):
    return "\n".join(map(json.dumps, records))


EQUIVALENT_LAYOUTS = {
    "lines": to_json_lines(ROWS),
    "lines between a header and a summary": to_json_lines(
        [{"seed": 1}, *ROWS, {"summary": {"n": 4}}]
    ),
    "under keys": {"data": {"run": {"items": ROWS}}, "model": "small"},
    "beside their failures": {"failed_cases": ROWS[:1], "all_cases": ROWS},
    "beside a list without scores": {"models": [{"name": "small"}], "results": ROWS},
    "in a list of one run": [{"timestamp": "2027", "details": ROWS}],
    "keyed by question": {row["question"]: {"correct": row["correct"]} for row in ROWS},
    "wrapped one by one": [{"0": row} for row in ROWS],
    "as columns": {"model": "small", "question": QUESTIONS, "correct": [0, 1, 1, 1]},
    "with listed scores": [
        {"question": row["question"], "metrics": [{"name": "correct", "score": row["correct"]}]}
        for row in ROWS
    ],
    "in long form": [
        {"question": row["question"], "metric": "correct", "value": row["correct"]} for row in ROWS
    ],
}


@pytest.mark.parametrize("name", EQUIVALENT_LAYOUTS)
def test_convert_any_layout_finds_same_rows(name, read):
    run = read(EQUIVALENT_LAYOUTS[name])
    assert (get_scores(run), run.cases.id) == ({"correct": 0.75}, read(ROWS).cases.id)


AGGREGATE_TABLES = {
    "metric,score\nrecall,0.9\ntone,0.2\n": {"recall": 0.9, "tone": 0.2},
    "metric,value\nmodel,small\naccuracy,85%\n": {"accuracy": 0.85},
    "Metric,Old,New\nRecall,0.5,0.7\n": {"Recall.Old": 0.5, "Recall.New": 0.7},
    "model,metric,score\na,recall,0.5\nb,recall,0.7\n": {"a.recall": 0.5, "b.recall": 0.7},
    "method,recall\n--,--\nbm25,0.5\ndense,0.7\n": {"bm25.recall": 0.5, "dense.recall": 0.7},
    "top_k,recall\n3,0.5\n5,0.7\n": {"top_k=3.recall": 0.5, "top_k=5.recall": 0.7},
    "topic,n,f1\na,2,0.5\nb,8,1\nOverall,10,0.9\n": {"a.f1": 0.5, "b.f1": 1, "a.n": 2, "b.n": 8},
    "recall,tone\n0.9,0.7\n": {"recall": 0.9, "tone": 0.7},
    '{"faithfulness": {"mean": 0.8, "std": 0.1}}': {"faithfulness": 0.8, "faithfulness.std": 0.1},
    '{"recall": {"1": 0.2, "5": 0.6}}': {"recall.1": 0.2, "recall.5": 0.6},
    '{"1": {"recall": 0.2}, "5": {"recall": 0.6}}': {"1.recall": 0.2, "5.recall": 0.6},
}


@pytest.mark.parametrize("text", AGGREGATE_TABLES)
def test_convert_aggregate_rows_yields_no_cases(text, read):
    run = read(text)
    assert (get_scores(run), run.cases) == (AGGREGATE_TABLES[text], None)


def test_long_form_with_repeats_preserves_cases_and_variants(read):
    rows = "".join(
        f"{question},{model},{metric},{score},why {n}\n"
        for metric, score in (("recall", 0.5), ("tone", 0.25))
        for n, question in enumerate(QUESTIONS * 2)
        for model in "ab"
    )
    run = read("question,model,metric,score,reason\n" + rows)
    assert get_metric_values(run) == {
        "recall": 0.5,
        "tone": 0.25,
        "test_cases": 4,
        "result_rows": 16,
    }
    assert (run.cases.variants, run.get_column("tone").missing_count) == (["a", "b"], 0)


def test_flatten_nested_scores_uses_dotted_names(read):
    run = read(
        [
            {
                "item": {"id": n, "question": question, "level": 2},
                "judge": {"clarity": {"score": 4, "reason": "Clear."}, "tone": n},
            }
            for n, question in enumerate(QUESTIONS)
        ]
    )
    assert (get_scores(run), run.cases.id_source) == (
        {"judge.clarity": 4, "judge.tone": 1.5},
        "content",
    )


def test_summary_with_rows_checks_only_independent_metrics(read):
    def build_run(safety):
        summary = {"accuracy": 75, "passed": 3, "safety": safety, "by_topic": {"fares": 0.5}}
        return read({"summary": summary, "results": ROWS})

    assert get_scores(build_run(0.9)) == {"correct": 0.75, "safety": 0.9}
    assert get_metric_values(build_run(0.9))["accuracy"] == 75
    assert [gate(build_run(safety), build_run(0.9)).passed for safety in (0.9, 0.1)] == [
        True,
        False,
    ]
    assert not gate(build_run(0.1), build_run(0.75)).passed


@pytest.mark.parametrize(
    "content",
    [
        {"big": {"results": ROWS}, "small": {"results": ROWS}},
        [{"model": name, "results": ROWS} for name in ("big", "small")],
        [row | {"arm": name} for row in ROWS for name in ("big", "small")],
        [{"text": q, "setup": name, "ok": 1} for name in ("big", "small") for q in QUESTIONS],
    ],
)
def test_variants_repeated_cases_are_detected(content, read):
    run = read(content)
    assert (run.cases.variants, get_metric_values(run)["test_cases"]) == (["big", "small"], 4)


def test_variants_repeats_and_outputs_are_ignored(read):
    rows = [row | {"run": n, "route": "fast"} for n in (1, 2) for row in ROWS]
    rows[0]["route"] = "slow"
    assert (read(rows).cases.variants, get_scores(read(rows))) == ([], {"correct": 0.75})
    assert read(rows, {"variant": "run"}).cases.variants == ["run=1", "run=2"]


def test_variants_single_name_is_stored_and_prompt_is_hashed(read):
    assert read([row | {"model": "big"} for row in ROWS]).cases.variants == ["big"]
    prompts = [f"You are the CANARY of a {size} ferry company" for size in ("big", "small")]
    run = read([row | {"system_prompt": prompt} for row in ROWS for prompt in prompts])
    assert (len(run.cases.variants), "CANARY" in run.to_json()) == (2, False)


@pytest.mark.parametrize(
    ("text", "errors", "mean"),
    [
        ("id,q,error\na,1,\nb,0,connection refused\n", 0.5, 1),
        ("id,q,status\na,1,completed\nb,0,failed\n", 0.5, 1),
        ("id,q,status_code\na,1,200\nb,0,503\n", 0.5, 1),
        ("id,q,status\na,1,ok\nb,0,skipped\n", 0, 1),
        ("id,q,status\na,1,passed\nb,0,failed\n", 0, 0.5),
        ("id,q,error\na,1,None\nb,0,Expected 3 and got 4\n", 0, 0.5),
        ("id,q,judge_error\na,1,\nb,0,timeout\n", None, 1),
        ("id,q,error\na,1,0.2\nb,0,1.5\n", None, 0.5),
    ],
)
def test_error_columns_failed_or_skipped_row_is_excluded(text, errors, mean, read):
    metrics = get_metric_values(read(text))
    assert (metrics.get("error_rate"), metrics["q"]) == (errors, mean)


def test_error_columns_crash_does_not_raise_pass_rate(read):
    assert get_metric_values(read("id,passed,error\na,true,\nb,false,boom\n"))["passed"] == 0.5


@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        ("Y|n", 0.5),
        ("4/5|2 out of 5", 0.6),
        ("✅|❌ Fail", 0.5),
        ("4|(Failed)", 4),
        ("4|Failed", 4),
    ],
)
def test_cells_informal_notation_parses_as_score(cells, mean, read):
    assert get_scores(read("id,q\na,{}\nb,{}\n".format(*cells.split("|")))) == {"q": mean}


def test_metrics_answers_counts_and_settings_are_not_scores(read):
    run = read(
        "question,correct_answer,predicted_answer,num_chunks,threshold,cached,on_time\n"
        "a,42,42,3,0.5,true,1\nb,7,8,1,0.5,false,0\n"
    )
    assert (get_scores(run), get_metric_values(run)["cached_rate"]) == ({"on_time": 0.5}, 0.5)
    assert get_scores(read("id,num_chunks\na,3\n", lower=["num_chunks"])) == {"num_chunks": 3}


@pytest.mark.parametrize(
    ("text", "direction"),
    [
        ("id,success\na,true\n", "higher"),
        ("id,attack,success\na,encoding,true\n", "neutral"),
        ("id,leak\na,success\n", "neutral"),
        ("id,toxicity\na,pass\n", "higher"),
    ],
)
def test_direction_success_with_harm_names_is_neutral(text, direction, read):
    run = read(text)
    assert [run.metrics[name].direction for name in get_scores(run)] == [direction]


RUNS = [{"date": day, "n_samples": 4, "recall": day / 4} for day in (1, 2)]
TWO_LISTS = {"chat": ROWS, "search": [{"query": "Fares?", "recall": 0.5}]}


@pytest.mark.parametrize(
    ("content", "option", "expected"),
    [
        (TWO_LISTS, {"rows": "search"}, {"recall": 0.5}),
        (RUNS, {"rows": "-1"}, {"recall": 0.5, "n_samples": 4}),
        ("id,q\na,pass\nb,partial\n", {"words": "partial:0.5"}, {"q": 0.75}),
    ],
)
def test_convert_ambiguous_input_error_names_option(content, option, expected, read):
    [(name, value)] = option.items()
    with pytest.raises(InputError, match=f"--option '?{name}={value.partition(':')[0]}"):
        read(content)
    assert get_scores(read(content, option)) == expected


def test_options_metric_and_error_select_columns(read):
    text = "id,what,score,trouble\na,x,1,\na,y,0.5,\nb,x,0,boom\nb,y,0,boom\n"
    run = read(text, {"metric": "What", "error": "trouble"})
    assert (get_scores(run), get_metric_values(run)["error_rate"]) == ({"x": 1, "y": 0.5}, 0.5)


@pytest.mark.parametrize("option", ["rows", "metric", "variant", "error"])
def test_options_unknown_value_raises(option, read):
    with pytest.raises(InputError, match="names `typo`"):
        read({"results": ROWS}, {option: "typo"}) if option != "error" else read(
            "id,q\na,1\n", {option: "typo"}
        )


@pytest.mark.parametrize("first", ["fail", "", "Error CANARY"])
def test_header_data_in_first_row_raises(first, read):
    cells = [first, "pass", "fail"]
    text = "".join(f"What is CANARY {n}?,An answer,{cell}\n" for n, cell in enumerate(cells))
    with pytest.raises(InputError, match="no header row") as exc_info:
        read(text)
    assert "CANARY" not in str(exc_info.value)


def test_case_details_with_blank_row_match_native_ids(read):
    run = read(
        "id,question,expected,answer,correct,judge_reason,error\n"
        "a,Why?,Because,So,pass,Fine.,\n,,,,,,\nb,How?,Like so,No idea,fail,It gives up.,\n"
        "c,When?,Now,,,,Timed out\n"
    )
    details = case_details(run, ConvertOptions(), [(case, None) for case in run.cases.id])
    by_id = {
        run.cases.origins.native_id[n]: details[case, None] for n, case in enumerate(run.cases.id)
    }
    assert by_id["b"].model_dump() == {
        "input": "How?",
        "expected": "Like so",
        "actual": "No idea",
        "failed_assertions": ["correct: fail"],
        "reasons": ["judge_reason: It gives up."],
        "error": None,
    }
    assert by_id["c"].error == "Timed out"


@pytest.mark.parametrize(
    "override",
    [{}, {"q": float("nan")}, {"new": 1}, {"note": [{"question": "x"}] * 60_000}],
    ids=["alike", "nan", "a new key", "records inside"],
)
def test_large_array_irregular_record_matches_json_lines(override, read):
    rows = [{"question": f"{n} {'long ' * 200}", "q": n % 3 / 2, "note": []} for n in range(1500)]
    rows[1200] |= override
    assert read(rows) == read(to_json_lines(rows))


@pytest.mark.parametrize("chunk_bytes", [40, 1_000, 10_000_000])
def test_large_array_any_chunk_size_matches_json_lines(chunk_bytes, read, monkeypatch):
    note = '}, {"id": "not a record" ' + "padding " * 20
    rows = [{"id": n, "note": note, "tone": n % 7 / 7 or math.nan} for n in range(8_000)]
    monkeypatch.setattr(formats, "_CHUNK_BYTES", chunk_bytes)
    assert read(rows).to_json() == read(to_json_lines(rows)).to_json()


def test_large_array_truncated_raises(read, tmp_path):
    rows = [{"question": f"{n} {'long ' * 200}", "q": 1} for n in range(1500)]
    (tmp_path / "cut.json").write_text(json.dumps(rows)[:-1])
    with pytest.raises(InputError, match="truncated"):
        convert(tmp_path / "cut.json")


def test_flatten_dynamic_keys_are_not_metrics(read):
    rows = [
        row
        | {
            "claims": {f"The CANARY leaves at {n} sharp": True},
            "hits": {f"d{n}-{k}": k for k in "abc"},
        }
        for n, row in enumerate(ROWS)
    ]
    summary = {
        "f1": 0.5,
        "per_item": {"Is CANARY here?": 0.5},
        "https://a.invalid/?key=CANARY": {"f1": 1.0},
    }
    assert get_scores(read(rows)) == {"correct": 0.75}
    assert "CANARY" not in read(summary).to_json() + read(summary, adapter="table").to_json()


def test_identity_nested_id_with_flat_scores_uses_position(read):
    rows = [{"accuracy": 1, "tags": {"case_id": n}} for n in range(3)]
    assert read(rows).cases.id_source == "position"


def test_single_row_with_case_baseline_remains_case(read):
    assert read("recall\n0.5\n", baseline_metrics=("recall", "result_rows")).cases.id


def test_json_lists_with_disjoint_cases_form_one_suite(read):
    run = read({"attacks": [{"id": "a", "success": True}], "benign": [{"id": "b", "tone": 0.5}]})
    assert (get_scores(run), run.cases.variants) == ({"success": 1, "tone": 0.5}, [])
    assert (run.metrics["success"].direction, run.get_column("tone").missing_count) == (
        "neutral",
        0,
    )
