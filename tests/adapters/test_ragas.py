import pytest

from evalforge_core import ConvertOptions, InputError, load_run
from support import EXPORTS, get_metric_values

RECORDS = "ragas/baseline.records.json"


def load_export(name, **options):
    return load_run(EXPORTS / "ragas" / name, ConvertOptions(**options))


@pytest.mark.parametrize(
    "pattern",
    [
        "baseline.[!s]*",
        "multi_turn_*",
        "v01_*",
        "experiment_[bm]*",
        "candidate_judge_failures.[!s]*",
    ],
)
def test_case_ids_match_across_formats(pattern):
    runs = [load_run(path) for path in (EXPORTS / "ragas").glob(pattern)]
    assert len(runs) > 1
    assert len({tuple(run.cases.id) for run in runs}) == 1


@pytest.mark.parametrize(
    "layout",
    [
        lambda rows: {"results": rows},
        lambda rows: {
            "columns": list(rows[0]),
            "index": [],
            "data": [list(r.values()) for r in rows],
        },
        lambda rows: dict(enumerate(rows)),
        lambda rows: {name: [row[name] for row in rows] for name in rows[0]},
    ],
    ids=["wrapped", "split", "index", "lists"],
)
def test_read_any_json_layout_returns_same_run(layout, load_edited):
    assert load_edited(RECORDS, layout) == load_export("baseline.records.json")


def test_case_ids_include_references_but_not_outputs(load_edited):
    def load_ids(**cells):
        return load_edited(RECORDS, lambda rows: rows[0].update(cells)).cases.id

    assert load_ids(response="x", retrieved_contexts=["x"]) == load_ids()
    assert load_ids(reference="x") != load_ids()
    assert load_ids(reference_contexts=["x"]) != load_ids()


def test_case_ids_with_only_scores_are_positional():
    assert load_export("baseline.scores.json").cases.id_source == "position"


def test_metrics_have_directions_and_ranges():
    run = load_export("extra_columns.records.json", lower=["temperature"])
    directions = [
        run.metrics[name].direction for name in ("faithfulness", "harmfulness", "temperature")
    ]
    assert directions == ["higher", "lower", "lower"]
    assert run.get_column("domain_specific_rubrics").range == [1, 5]
    assert "ticket_id" not in run.metrics
    assert get_metric_values(run)["total_cost_usd"] == pytest.approx(
        30 * get_metric_values(run)["cost_usd"]
    )
    assert (
        load_export("baseline.xlsx").metrics["noise_sensitivity(mode=relevant)"].direction
        == "lower"
    )


def test_metrics_option_selects_named_metrics():
    assert load_export("baseline.xlsx", metrics=["Faithfulness"]).metrics.keys() == {
        "faithfulness",
        "test_cases",
        "result_rows",
    }
    with pytest.raises(InputError, match="Did you mean `faithfulness`"):
        load_export("baseline.xlsx", metrics=["faithfullness"])


def test_id_column_and_label_from_set_ids_and_labels():
    run = load_export("extra_columns.records.json", id_column="ticket_id", label_from="user_input")
    assert run.cases.id_source == "user"
    assert "How do I get a refund?" in run.cases.label
    assert load_export("baseline.xlsx", id_column="user_input").cases.label[0].startswith("row ")


@pytest.mark.parametrize(
    "option", [{"id_column": "categry"}, {"label_from": "categry"}, {"slice_by": ["categry"]}]
)
def test_unknown_field_raises_with_suggestion(option):
    with pytest.raises(InputError, match="Did you mean `category`"):
        load_export("extra_columns.records.json", **option)
