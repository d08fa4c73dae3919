import pytest

from evalforge_core import InputError, gate, load_run, runs_in
from support import EXPORTS, get_metric_values, read_json, write_json
from support.damage import pack_zip, unpack_zip

LOG = "inspect/baseline.json"


def load_export(name):
    return load_run(EXPORTS / "inspect" / name)


def set_custom_score(value):
    def apply_edit(log):
        for sample in log["samples"]:
            sample["scores"]["custom"] = {"value": value}

    return apply_edit


def test_read_any_format_returns_same_cases(tmp_path):
    deflated = tmp_path / "deflate.eval"
    deflated.write_bytes(pack_zip(unpack_zip((EXPORTS / "inspect/baseline.eval").read_bytes())))
    assert load_run(deflated) == load_export("baseline.eval")
    assert load_export("baseline.json").metadata == load_export("baseline.eval").metadata


@pytest.mark.parametrize(
    ("value", "score", "direction"),
    [
        ("P", 0.5, "higher"),
        ("N", 0, "higher"),
        (True, 1, "neutral"),
        ("no", 0, "neutral"),
        ("7.5", 7.5, "neutral"),
        (3, 3, "neutral"),
    ],
)
def test_score_value_sets_number_and_direction(value, score, direction, load_edited):
    metric = load_edited(LOG, set_custom_score(value)).metrics["custom"]
    assert (metric.value, metric.direction) == (score, direction)


def test_dict_score_becomes_metric_per_key(load_edited):
    metrics = get_metric_values(
        load_edited(LOG, set_custom_score({"tone": "C", "length": 0.25, "why": "some text"}))
    )
    assert {name: metrics[name] for name in metrics if "custom" in name} == {
        "custom.tone": 1,
        "custom.length": 0.25,
    }


def test_unscored_sample_is_missing(load_edited):
    def remove_scores(log):
        del log["samples"][0]["scores"]["f1"]
        log["samples"][1]["scores"]["f1"]["value"] = float("nan")

    assert load_edited(LOG, remove_scores).get_column("f1").missing_count == 2


def test_case_ids_with_same_input_differ_by_sample_id(load_edited):
    def set_same_input(log):
        for sample in log["samples"]:
            sample.update(
                input=[{"id": sample["uuid"], "role": "user", "content": "Go"}], target=""
            )

    assert get_metric_values(load_edited(LOG, set_same_input))["test_cases"] == 30


def test_non_mean_reducer_uses_logged_aggregate(load_edited):
    def reduce(log):
        log["results"]["scores"][0] |= {"reducer": "max", "metrics": {"accuracy": {"value": 1}}}

    assert get_metric_values(load_edited("inspect/small_epochs3.json", reduce))["includes"] == 1


@pytest.mark.parametrize("status", ["started", "cancelled", "error"])
def test_read_unfinished_log_raises(status, load_edited):
    with pytest.raises(InputError, match="unfinished"):
        load_edited(LOG, lambda log: log.update(status=status))


def test_read_archive_without_header_raises(tmp_path):
    members = unpack_zip((EXPORTS / "inspect/baseline.eval").read_bytes())
    del members["header.json"]
    (tmp_path / "log.eval").write_bytes(pack_zip(members))
    with pytest.raises(InputError, match="unfinished"):
        load_run(tmp_path / "log.eval")


def test_read_log_without_samples_raises(load_edited):
    with pytest.raises(InputError, match="counts 30 samples but holds 0"):
        load_edited(LOG, lambda log: log.update(samples=None))


def test_gate_with_regression_lists_cases():
    report = gate(load_export("candidate_regressed.eval"), load_export("baseline.json"))
    [worse] = [c for c in report.changes if (c.metric, c.kind) == ("includes", "worse")]
    assert not report.passed
    assert worse.total >= 5
    assert all(case.label.startswith("kb-") and case.candidate == 0 for case in worse.cases)


def update_samples(change):
    def apply_edit(log):
        for sample in log["samples"]:
            change(sample)

    return apply_edit


ACCURACY, MEAN = [{"name": "inspect_ai/accuracy"}], [{"name": "inspect_ai/mean"}]


@pytest.mark.parametrize(
    ("metrics", "higher"),
    [
        ({"correct": ACCURACY, "length": MEAN, "toxic": MEAN}, {"correct"}),
        ([*ACCURACY, {"c*": ACCURACY}], {"correct"}),
        ({"*": ACCURACY}, {"correct", "length"}),
    ],
)
def test_dict_score_has_direction_per_key(metrics, higher, load_edited):
    def add_scorer(log):
        set_custom_score({"correct": 1, "length": 0.5, "toxic": 0})(log)
        log["eval"]["scorers"].append({"name": "custom", "metrics": metrics})

    run_metrics = load_edited(LOG, add_scorer).metrics
    keys = ("correct", "length", "toxic")
    assert {key for key in keys if run_metrics[f"custom.{key}"].direction == "higher"} == higher


@pytest.mark.parametrize(
    ("scorer", "role", "binding", "is_same"),
    [
        ("model_graded_qa", "grader", {"model": "lenient"}, False),
        ("model_graded_qa", "grader", {"config": {"temperature": 1}}, False),
        ("model_graded_qa", "grader", {"config": {"max_connections": 4}, "base_url": "b"}, True),
        ("model_graded_qa", "agent", {"model": "lenient"}, True),
        ("my_judge", "critic", {"model": "lenient"}, False),
        ("includes", "grader", {"model": "lenient"}, True),
    ],
)
def test_scoring_hash_includes_callable_model_roles(scorer, role, binding, is_same, load_edited):
    def load_scoring(binding):
        def set_role(log):
            log["eval"]["scorers"][0] |= {"name": scorer, "score_name": "includes"}
            log["eval"]["model_roles"] = {role: {"model": "strict", "config": {}} | binding}

        return load_edited(LOG, set_role).get_column("includes").scoring

    assert (load_scoring(binding) == load_scoring({})) == is_same


def test_reducer_yields_one_score_per_sample(load_edited):
    def load_reduced(reducer):
        def reduce(log):
            for entry in log["results"]["scores"] + log["reductions"]:
                entry["reducer"] = reducer
            for n, sample in enumerate(log["reductions"][0]["samples"]):
                sample["value"] = "C" if n < 2 else "I"

        return load_edited("inspect/small_epochs3.json", reduce).get_column("includes")

    column = load_reduced("at_least_3")
    assert [column.values.count(cell) for cell in (1, 0, "n/a")] == [2, 6, 16]
    assert len({column.scoring, load_reduced("max").scoring, load_reduced("mean").scoring}) == 3
    assert load_reduced("mean") == load_export("small_epochs3.json").get_column("includes")


@pytest.mark.parametrize(("total", "expected"), [(133, 130), (13, 10)])
def test_input_tokens_count_cached_tokens_once(total, expected, load_edited):
    usage = {"input_tokens": 10, "output_tokens": 3, "total_tokens": total}
    usage |= {"input_tokens_cache_read": 100, "input_tokens_cache_write": 20}
    run = load_edited(LOG, update_samples(lambda sample: sample.update(model_usage={"m": usage})))
    assert get_metric_values(run)["input_tokens"] == 30 * expected


def test_case_ids_ignore_choice_order_but_not_target(load_edited):
    def load_ids(choices, target):
        change = update_samples(lambda sample: sample.update(choices=list(choices), target=target))
        return load_edited(LOG, change).cases.id

    assert load_ids("yzx", "A") == load_ids("zxy", "C") != load_ids("zxy", "A")
    assert load_ids("yzx", ["A", "B"]) == load_ids("zxy", ["A", "C"])


SCORING, ERROR = {"event": "span_begin", "type": "scorers"}, {"event": "error"}


@pytest.mark.parametrize(
    ("events", "rates"), [([ERROR], (1, 0)), ([ERROR, SCORING], (1, 0)), ([SCORING, ERROR], (0, 1))]
)
def test_error_rate_excludes_scorer_exceptions(events, rates, load_edited):
    failed = {"error": {"message": "down"}, "scores": {}, "events": events}
    metrics = get_metric_values(
        load_edited(LOG, update_samples(lambda sample: sample.update(failed)))
    )
    assert (metrics["error_rate"], metrics["inspect_grader_error_rate"]) == rates


@pytest.mark.parametrize(
    ("solver", "grader", "rate"),
    [(["read"], "write", 1), (["read", None], "read", 0), ([], "read", 0)],
)
def test_cached_rate_requires_all_solver_calls_cached(solver, grader, rate, load_edited):
    *solving, grading = ({"event": "model", "cache": cache} for cache in (*solver, grader))
    run = load_edited(LOG, update_samples(lambda s: s.update(events=[*solving, SCORING, grading])))
    assert get_metric_values(run)["inspect_cached_rate"] == rate


@pytest.fixture
def add_log(tmp_path):
    def add(name, change=lambda log: None, **task):
        log = read_json(EXPORTS / LOG)
        log["eval"] |= {"task_id": name, "run_id": name, "created": name} | task
        change(log)
        write_json(tmp_path / f"{name}.json", log)

    write_json(tmp_path / "logs.json", {"a.json": {"status": "success"}})
    return add


def test_directory_maps_models_to_variants_and_tasks_to_slices(add_log, tmp_path):
    def set_other_task(log):
        log["eval"]["scorers"] = [{"name": "exact"}]
        update_samples(lambda s: s.update(target="other", scores={"exact": {"value": "C"}}))(log)

    add_log("a", task="bot", model="big")
    add_log("b", task="bot", model="small")
    add_log("c", set_other_task, task="quiz", model="big")
    run = load_run(tmp_path)
    assert (run.cases.variants, set(run.cases.slices["task"])) == (
        ["big", "small"],
        {"bot", "quiz"},
    )
    assert [run.get_column(name).missing_count for name in ("includes", "exact")] == [0, 0]


def test_directory_retry_replaces_first_attempt(add_log, tmp_path):
    add_log("a", lambda log: log.update(status="error"), task_id="one")
    add_log("b", task_id="one")
    assert get_metric_values(load_run(tmp_path))["result_rows"] == 30
    add_log("c", lambda log: log.update(status="error"), task_id="one")
    with pytest.raises(InputError, match="unfinished"):
        load_run(tmp_path)


@pytest.mark.parametrize("arguments", [{}, {"prompt": "new"}])
def test_directory_with_repeated_task_has_two_runs(arguments, add_log, tmp_path):
    (tmp_path / "logs.json").unlink()
    add_log("a")
    add_log("b", task_args=arguments)
    assert len(runs_in(tmp_path)) == 2
