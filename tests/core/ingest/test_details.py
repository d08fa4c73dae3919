"""The origins of a converted run's rows, and reading case details from them."""

import pytest

from evalforge_core import ConvertOptions, case_details, limits, load_run
from evalforge_core.ingest.convert import convert_source
from evalforge_core.plugins.manager import Plugins
from evalforge_core.storage.source import open_source
from support import get_metric_values
from support.scripted import write_script

OPTIONS = ConvertOptions()


def make_result(text, score=1, **fields):
    return {"case": "q", "scores": {"q": score}, "details": {"actual": text}, **fields}


def read_actual(run, variant=None):
    key = (run.cases.id[0], variant)
    return case_details(run, OPTIONS, [key])[key].actual


def test_origins_after_conversion_follow_stored_order_and_are_not_serialized(scripted, tmp_path):
    run = scripted({"case": n, "label": str(n), "own_id": f"t{n}", "row": 9 - n} for n in range(8))
    origins, numbers = run.cases.origins, list(map(int, run.cases.label))
    assert list(origins.index) == numbers != sorted(numbers)
    assert list(origins.row) == [9 - n for n in numbers]
    assert list(origins.native_id) == [f"t{n}" for n in numbers]
    (tmp_path / "stored.json").write_text(run.to_json())
    stored = load_run(tmp_path / "stored.json")
    assert (stored.cases.origins, stored) == (None, run)
    assert case_details(stored, OPTIONS, [(run.cases.id[0], None)]) == {}


def test_origins_without_native_id_use_id_column(scripted):
    assert (
        scripted([{"fields": {"key": 7}}], {"id_column": "key"}).cases.origins.native_id[0] == "7"
    )


@pytest.mark.parametrize(
    ("scores", "worst"), [([1, 0, 1], "1"), ([1, None, 0], "2"), ([1, None], "1"), ([1, 1], "0")]
)
def test_case_details_with_repeats_returns_worst_row(scores, worst, scripted):
    assert (
        read_actual(scripted(make_result(str(n), score) for n, score in enumerate(scores))) == worst
    )


def test_case_details_with_variants_returns_each_variant(scripted):
    run = scripted([make_result("one", variant="a"), make_result("two", variant="b")])
    assert [read_actual(run, name) for name in "ab"] == ["one", "two"]


def test_case_details_with_long_answers_truncates_to_distinct_texts(scripted):
    first, second = (read_actual(scripted([make_result("x" * 9000 + end)])) for end in "ab")
    assert len(first) == limits.DETAIL_CHARACTERS
    assert first != second


def test_case_details_with_modified_file_returns_nothing(scripted):
    run = scripted([make_result("old")])
    scripted([make_result("a later one")])
    assert case_details(run, OPTIONS, [(run.cases.id[0], None)]) == {}


@pytest.mark.usefixtures("scripted")
def test_case_details_with_substituted_content_returns_nothing(tmp_path):
    named_file, content_file = (
        write_script(tmp_path / name, [make_result(name)]) for name in ("a.json", "b.json")
    )
    with content_file.open("rb") as content, open_source(named_file, content) as source:
        run = convert_source(source, OPTIONS, Plugins()).artifact
    key = (run.cases.id[0], None)
    assert case_details(run, OPTIONS, [key]) == {}
    assert case_details(named_file, OPTIONS, [key])[key].actual == "a.json"


def test_convert_with_reported_aggregates_needs_no_rows(scripted):
    without_rows, with_rows = (
        scripted(rows, figures={"f1": 0.7}) for rows in ([], [{"unscored": True}])
    )
    assert (get_metric_values(without_rows), without_rows.cases) == ({"f1": 0.7}, None)
    assert (get_metric_values(with_rows)["f1"], with_rows.get_column("f1").values) == (0.7, None)
