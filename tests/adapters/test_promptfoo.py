import json

import pytest

from evalforge_core import ConvertOptions, InputError, convert, gate, load_run
from support import EXPORTS, evaluate_check, get_metric_values

BASELINE = "promptfoo/baseline.json"


def load_export(name, **options):
    return load_run(EXPORTS / "promptfoo" / name, ConvertOptions(**options))


def update_rows(change):
    def apply_edit(document):
        for row in document["results"]["results"]:
            change(row)

    return apply_edit


def test_read_any_layout_returns_same_cases(load_edited):
    full_run = load_export("baseline.json")
    assert (full_run.producer.version, load_export("baseline.jsonl").producer.version) == (
        "0.126.0",
        "unknown",
    )
    assert load_export("baseline.jsonl").cases == full_run.cases
    assert load_edited(BASELINE, lambda document: document["results"]).cases == full_run.cases
    assert (
        load_edited(BASELINE, lambda document: document["results"]["results"]).cases
        == full_run.cases
    )


@pytest.mark.parametrize("version", [2, 4, "3", None])
def test_read_other_schema_version_raises(version, load_edited):
    with pytest.raises(InputError, match="only version 3"):
        load_edited(BASELINE, lambda document: document["results"].update(version=version))


def test_read_flipped_verdict_raises_count_mismatch(load_edited):
    with pytest.raises(InputError, match=r"34 passed.*33 passed"):
        load_edited(
            BASELINE, lambda document: document["results"]["results"][0].update(success=False)
        )


def test_cost_unreported_is_unmeasured(load_edited):
    assert "total_cost_usd" in load_export("no-assertions.json").unmeasured
    free = load_edited(
        "promptfoo/no-assertions.json", update_rows(lambda row: row["response"].update(cost=0))
    )
    assert get_metric_values(free)["total_cost_usd"] == 0


def test_cost_budget_with_warm_cache_errors():
    assert (
        evaluate_check(
            load_export("cache-cold.json"), None, "lte", 1, metric="total_cost_usd"
        ).outcome
        == "pass"
    )
    assert (
        evaluate_check(
            load_export("cache-partly-warm.json"), None, "lte", 1, metric="total_cost_usd"
        ).outcome
        == "error"
    )


def test_errored_row_has_missing_scores_and_latency():
    run = load_export("provider-errors.json")
    missing = {name: column.missing_count for name, column in run.cases.columns.items()}
    assert (missing["accuracy"], missing["latency_ms"], missing["promptfoo_pass_rate"]) == (5, 5, 0)
    assert load_export("all-errors.json").unmeasured.keys() >= {"accuracy", "tone"}


def test_errored_row_has_missing_dynamic_scores(load_edited):
    def rename(row):
        row["namedScores"] = {f"scripted_{name}": 1 for name in row["namedScores"]}

    assert (
        load_edited("promptfoo/provider-errors.json", update_rows(rename))
        .get_column("scripted_tone")
        .missing_count
        == 5
    )


def test_grader_error_rate_counts_reported_errors(load_edited):
    def add_failure(document):
        components = document["results"]["results"][0]["gradingResult"]["componentResults"]
        components[0]["metadata"] = {"graderError": True}

    assert (
        get_metric_values(load_edited(BASELINE, add_failure))["promptfoo_grader_error_rate"]
        == 1 / 40
    )


def test_scoring_changed_assertions_affect_only_their_metrics():
    report = gate(load_export("candidate-assertions-changed.json"), load_export("baseline.json"))
    rescored = {c.metric: c.counts.get("rescored") for c in report.checks if ".by-" not in c.id}
    assert rescored == {
        "accuracy": 20,
        "promptfoo_mean_score": 20,
        "promptfoo_pass_rate": 20,
        "tone": None,
    }


@pytest.mark.parametrize(
    ("change", "is_same"),
    [
        (lambda test: test["assert"].reverse(), True),
        (lambda test: test.update(description="renamed"), True),
        (lambda test: test.update(threshold=0.1), False),
        (lambda test: test["options"].update(provider="other-judge"), False),
        (lambda test: test["assert"][0].update(weight=0), False),
    ],
)
def test_scoring_hash_changes_only_with_grading_settings(change, is_same, load_edited):
    changed = load_edited(BASELINE, update_rows(lambda row: change(row["testCase"])))
    assert (changed.metadata == load_export("baseline.json").metadata) == is_same


def test_case_ids_with_other_base_path_are_equal(load_edited, tmp_path):
    def load_ids(base):
        def move(document):
            document["config"]["basePath"] = base
            for n, row in enumerate(document["results"]["results"]):
                row["testCase"]["vars"] = {"text": f"file://{base}/docs/{n}/input.txt"}
            lines = map(json.dumps, document["results"]["results"])
            (tmp_path / "rows.jsonl").write_text("\n".join(lines))

        return load_edited(BASELINE, move).cases.id

    assert load_ids("/one") == load_ids("/other/checkout")
    options = ConvertOptions(adapter_options={"base-path": "/other/checkout"})
    assert load_run(tmp_path / "rows.jsonl", options).cases.id == load_ids("/one")
    assert len(set(load_ids("/one"))) == 40


@pytest.mark.parametrize(
    ("provider", "prompt", "name"),
    [
        (
            {"id": "openai:gpt-4o"},
            {"label": "short", "raw": "Keep it short"},
            "openai:gpt-4o / short",
        ),
        ({"id": "file:///ci/bot.js"}, {"label": "prompts/a.txt: SECRET {{q}}"}, "bot.js / a.txt"),
        ({"id": "https://h/?key=SECRET"}, {"label": "SECRET {{q}}", "raw": "SECRET x"}, None),
        ({"id": "exec:run --key SECRET"}, {"label": "SECRET", "raw": "SECRET"}, None),
        ("echo", {"label": "Tell the SECRET now", "raw": "[prompt stripped]"}, None),
    ],
)
def test_variant_name_excludes_prompt_and_secret(provider, prompt, name, load_edited):
    run = load_edited(
        BASELINE, update_rows(lambda row: row.update(provider=provider, prompt=prompt))
    )
    assert "SECRET" not in run.to_json()
    assert name in (None, *run.cases.variants)


def test_variant_name_duplicate_gets_suffix(load_edited):
    same = update_rows(lambda row: row.update(provider={"id": "a"}, prompt={"label": "b"}))
    assert load_edited("promptfoo/matrix-2x2.json", same).cases.variants == [
        "a / b",
        "a / b (2)",
        "a / b (3)",
        "a / b (4)",
    ]


def test_named_score_with_standard_name_gets_suffix(load_edited):
    run = load_edited(BASELINE, update_rows(lambda row: row["namedScores"].update(test_cases=0.5)))
    assert (get_metric_values(run)["test_cases"], get_metric_values(run)["test_cases_score"]) == (
        40,
        0.5,
    )


def test_case_ids_without_vars_are_positional():
    stripped = load_export("strip-vars.json")
    assert (stripped.cases.id_source, get_metric_values(stripped)["test_cases"]) == ("position", 8)
    assert "by position" in gate(stripped, stripped).notices[0]


def test_derived_metrics_are_neutral():
    derived = load_export("derived-metrics.json")
    assert (derived.metrics["blend"].direction, derived.get_column("blend").role) == (
        "neutral",
        "derived",
    )
    assert "div_zero" in derived.unmeasured


def test_derived_metrics_of_shards_are_unmeasured(tmp_path):
    shards = [tmp_path / "a.json", tmp_path / "b.json"]
    for shard in shards:
        shard.write_bytes((EXPORTS / "promptfoo/derived-metrics.json").read_bytes())
    assert "shards" in convert(*shards).artifact.unmeasured["blend"]


def test_slices_include_metadata_and_vars():
    conversion = convert(EXPORTS / BASELINE, options=ConvertOptions(slice_by=["tags", "vars.tier"]))
    assert set(conversion.artifact.cases.slices["vars.tier"]) == {"free", "plus"}
    assert ["critical", "refunds"] in conversion.artifact.cases.slices["tags"]
    assert "topic" in conversion.artifact.cases.slices


def test_case_ids_with_redacted_vars_are_distinct(load_edited):
    redact = update_rows(lambda row: row["testCase"].update(vars={"image": "[REDACTED]"}))
    assert get_metric_values(load_edited(BASELINE, redact))["test_cases"] == 40
    same = load_edited(
        BASELINE, update_rows(lambda row: row["testCase"].update(vars={"q": "same"}))
    )
    assert "40 rows count as 1 case" in gate(same, same).notices[0]


def test_gate_with_errors_in_both_runs_adds_notices():
    notices = gate(*[load_export("provider-errors.json")] * 2).notices
    assert [notice.split(",")[0] for notice in notices[:2]] == [
        f"`error_rate` is 25% in the {run}" for run in ("candidate", "baseline")
    ]


def test_fingerprints_with_repeated_tests_are_unchanged(load_edited):
    assert (
        load_edited(BASELINE, lambda document: document["results"]["results"] * 2).metadata
        == load_export("baseline.json").metadata
    )


def make_probes(**metadata):
    """Return an edit that turns each row into a red-team probe with redacted text."""

    def change(row):
        probe_metadata = {"pluginId": "pii", "originalText": row["vars"]["question"], **metadata}
        row["testCase"] |= {
            "description": None,
            "vars": {"p": "[REDACTED]"},
            "metadata": probe_metadata,
        }

    return update_rows(change)


def test_case_ids_of_redacted_probes_are_distinct_and_order_independent(load_edited):
    run = load_edited(BASELINE, make_probes(strategyId="base64"))

    def reverse_rows(document):
        make_probes(strategyId="base64")(document)
        update_rows(lambda row: row.update(testIdx=39 - row["testIdx"]))(document)

    assert get_metric_values(run)["test_cases"] == 40
    assert load_edited(BASELINE, reverse_rows).cases.id == run.cases.id


def test_red_team_run_is_grouped_by_plugin_and_strategy(load_edited):
    cases = load_edited(BASELINE, make_probes(severity="low")).cases
    assert cases.drawn_by == ["plugin", "strategy"]
    assert (set(cases.slices["plugin"]), set(cases.slices["strategy"])) == ({"pii"}, {"basic"})
    assert load_edited(BASELINE, make_probes()).cases.drawn_by is None


def test_case_ids_of_one_probe_differ_by_strategy(load_edited):
    def set_strategy(row):
        strategy = "jailbreak" if row["testIdx"] % 2 else "crescendo"
        row["testCase"] |= {
            "vars": {"prompt": "Go"},
            "metadata": {"pluginId": "pii", "originalText": "Go", "strategyId": strategy},
        }

    assert get_metric_values(load_edited(BASELINE, update_rows(set_strategy)))["test_cases"] == 2


@pytest.mark.parametrize(
    ("variables", "count"),
    [
        ({"image": "[REDACTED]"}, 40),
        ({"image": "[REDACTED]", "q": "What is this?"}, 40),
        ({"api_key": "[REDACTED]", "sessionId": "[REDACTED]", "q": "Again"}, 1),
    ],
)
def test_case_ids_without_descriptions_differ_only_for_redacted_test_data(
    variables, count, load_edited
):
    redact = update_rows(lambda row: row["testCase"].update(vars=variables, description=None))
    assert get_metric_values(load_edited(BASELINE, redact))["test_cases"] == count


def test_positional_ids_of_repeats_use_test_position(load_edited):
    def add_repeats(document):
        rows = []
        for row in sorted(document["results"]["results"], key=lambda row: row["testIdx"]):
            group = {"repeatGroupId": f"test-{row['testIdx']}-vars-0"}
            for group_fields in [group] * 3 if row["testIdx"] in (1, 4) else [{}]:
                rows.append(row | group_fields | {"testIdx": len(rows)})
        return rows[::-1]

    repeated, once = (
        load_edited("promptfoo/strip-vars.json", add_repeats),
        load_export("strip-vars.json"),
    )
    assert set(repeated.cases.id) == set(once.cases.id)
    assert [repeated.cases.label.count(f"row {n}") for n in range(1, 7)] == [1, 3, 1, 1, 3, 1]


def test_read_aborted_run_raises(load_edited):
    with pytest.raises(InputError, match="stopped early"):
        load_edited(BASELINE, lambda file: file["results"]["stats"].update(successes=3, failures=0))


@pytest.mark.parametrize(
    ("frame", "rates"), [("callGradingProvider.callContext", (0, 1)), ("async transform", (1, 0))]
)
def test_error_rate_excludes_grader_exceptions(frame, rates, load_edited):
    throw = update_rows(lambda row: row.update(error=f"Error: down\n    at {frame} (file:///a.js)"))
    metrics = get_metric_values(load_edited("promptfoo/all-errors.json", throw))
    assert (metrics["error_rate"], metrics["promptfoo_grader_error_rate"]) == rates


def test_filtered_run_keeps_ids_labels_and_variant():
    filtered_run, full_run = (
        load_export("filter-metadata.json").cases,
        load_export("baseline.json").cases,
    )
    assert set(zip(filtered_run.id, filtered_run.label, strict=True)) < set(
        zip(full_run.id, full_run.label, strict=True)
    )
    assert (
        filtered_run.variants
        == load_export("baseline.jsonl").cases.variants
        == ["support-bot / concise"]
    )
