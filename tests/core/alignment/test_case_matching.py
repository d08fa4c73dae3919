"""A case's id comes from its own row, and a baseline's cases are found under other ids."""

import pytest

from evalforge_core import load_run
from evalforge_core.alignment.case_matching import align_case_ids, find_position_error
from evalforge_core.exports.rows import Rows
from evalforge_core.models.options import ConvertOptions
from support import DATA, build_run

# Written by the first release from these rows, where only b and c had their own ids hashed.
RELEASED = DATA / "formats" / "artifact-1.1-shared-input.json"
RELEASED_ROWS = {"a": "q1", "b": "q2", "c": "q2"}


def build_rows(inputs):
    return [
        {"case": [["input", text]], "own_id": name, "label": name} for name, text in inputs.items()
    ]


def match_labels(candidate, baseline):
    """The baseline's label for each of the candidate's, or None."""
    aligned = align_case_ids(candidate.cases, baseline.cases)
    labels = dict(zip(baseline.cases.id, baseline.cases.label, strict=True))
    return {label: labels.get(case) for case, label in zip(aligned.id, aligned.label, strict=True)}


def test_case_id_is_independent_of_other_rows(scripted):
    alone, joined = scripted(build_rows({"a": "q"})), scripted(build_rows({"a": "q", "b": "q"}))
    assert set(alone.cases.id) < set(joined.cases.id)


@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        (RELEASED_ROWS, {"a": "a", "b": "b", "c": "c"}),
        ({"c": "q2"}, {"c": "c"}),
        ({"d": "q1", "a": "q1"}, {"a": "a", "d": None}),
        ({"renamed": "q1"}, {"renamed": "a"}),
        ({"a": "edited"}, {"a": None}),
        ({"x": "q1", "y": "q1"}, {"x": None, "y": None}),
    ],
    ids=["same", "subset", "twin added", "renamed", "edited", "undecidable"],
)
@pytest.mark.parametrize("is_released", [True, False])
def test_matching_finds_baseline_cases(inputs, expected, is_released, scripted):
    baseline = load_run(RELEASED) if is_released else scripted(build_rows(RELEASED_ROWS))
    assert match_labels(scripted(build_rows(inputs)), baseline) == expected


def test_matching_first_release_candidate_pairs_with_new_baseline(scripted):
    baseline = scripted(build_rows(RELEASED_ROWS))
    assert match_labels(load_run(RELEASED), baseline) == {"a": "a", "b": "b", "c": "c"}


def test_matching_renumbered_cases_pairs_by_content(scripted):
    before, after = (
        scripted(build_rows(dict(zip(ids, "xy", strict=True)))) for ids in ("12", "23")
    )
    assert match_labels(after, before) == {"2": "1", "3": "2"}
    assert after.metadata == before.metadata


def test_case_id_ignores_recheck_id(scripted):
    plain, with_id = scripted([{"case": "q"}]), scripted([{"case": "q", "recheck_id": "7"}])
    assert (with_id.digest(), with_id.cases.origins.native_id[0]) == (plain.digest(), "7")


def test_matching_split_cases_pair_with_merged_case(scripted):
    before = scripted([{"case": "hidden", "label": label} for label in "ab"])
    after = scripted([{"case": c, "label": c, "former": ["hidden", None]} for c in "ab"])
    assert align_case_ids(after.cases, before.cases).id == before.cases.id


def test_matching_former_id_does_not_pair_new_cases(scripted):
    before, after = (scripted([{"case": c, "former": ["hidden", None]}]) for c in "ab")
    assert align_case_ids(after.cases, before.cases).id != before.cases.id


def test_matching_repeats_pair_with_former_positions(scripted):
    before = scripted([{"label": str(n)} for n in range(4)])
    after = scripted(
        {"label": str(n), "row": n // 2 + 1, "former": [["position", n + 1], None]}
        for n in range(4)
    )
    assert match_labels(after, before) == {label: label for label in "0123"}


def test_matching_former_scoring_applies_only_to_older_baseline(scripted):
    def build_scored_cases(description, **states):
        return scripted([{"case": "q", "scoring": {"q": description}}], **states).cases

    after = build_scored_cases("judge and role", former_scoring={"judge and role": "judge"})
    for baseline, agrees in (
        (build_scored_cases("judge"), True),
        (build_scored_cases("judge", former_scoring={}), False),
    ):
        scoring = align_case_ids(after, baseline).columns["q"].scoring
        assert (scoring == baseline.columns["q"].scoring) is agrees


def test_positions_with_different_counts_do_not_pair(scripted):
    assert "has 3 and the baseline 4" in find_position_error(
        *(scripted([{}] * n).cases for n in (3, 4))
    )


def test_positions_with_repeats_count_once(scripted):
    repeated = scripted([{"row": n} for n in (1, 2, 1, 2)])
    assert find_position_error(scripted([{}, {}]).cases, repeated.cases) is None


def test_positions_allow_added_content_cases(scripted):
    assert find_position_error(scripted([{}, {"case": "new"}]).cases, scripted([{}]).cases) is None


def test_positions_moved_rows_are_detected_by_label(scripted):
    before, after = (scripted([{"label": c} for c in order]).cases for order in ("abcd", "xabc"))
    assert "3 rows moved" in find_position_error(after, before)


@pytest.mark.parametrize(
    ("questions", "answers", "has_moved"),
    [
        ("abcd", "wxyz", False),
        ("abcd", "qprs", False),
        ("abdc", "wxyz", True),
        ("xabc", "pqrs", True),
    ],
    ids=["new answers", "swapped answers", "swapped questions", "beside a numbering"],
)
def test_positions_moved_rows_are_detected_by_text(questions, answers, has_moved, scripted):
    def build_marked_cases(*texts):
        rows = Rows(ConvertOptions())
        rows.ids = [None] * 4
        rows.add_marks({str(n): list(cells) for n, cells in enumerate(texts)})
        ids = scripted([{}] * 4).cases.id
        return build_run([1] * 4, ids=ids, id_source="position").cases.model_copy(
            update={"marks": rows.marks, "label": ["row 1"] * 4}
        )

    problem = find_position_error(
        build_marked_cases(questions, answers), build_marked_cases("abcd", "pqrs")
    )
    assert bool(problem) is has_moved
