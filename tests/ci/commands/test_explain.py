"""`evalforge explain`."""

from pathlib import Path

import pytest

from support.scripted import write_script

pytestmark = pytest.mark.usefixtures("scripted")

LABELS = ["Can I return a sale item?", "Can I return a gift?", "Hours", "Hours on Sunday"]


def write_export(name, score=1, **details):
    details = {"input": "A question", "expected": "No", "actual": "No", **details}
    rows = [
        {"case": n, "label": label, "own_id": f"t{n}", "scores": {"q": score}, "details": details}
        for n, label in enumerate(LABELS)
    ]
    return write_script(Path(name), rows)


def test_explain_with_baseline_prints_both_answers(cli):
    old = write_export("old.json", reasons=["Right."])
    new = write_export(
        "new.json", 0, actual="Yes.\nAlways.", failed_assertions=["equals"], reasons=["Wrong."]
    )
    assert cli("explain", new, "sale", "-b", old)[:2] == (
        0,
        """\
Can I return a sale item?
  now     new.json, row 1
  before  old.json, row 1

Scores
  q  1  ->  0

Input
  A question

Expected
  No

Answer before
  No

Answer now
  Yes.
  Always.

Failed assertions
  - equals

Judge's reasons before
  - Right.

Judge's reasons
  - Wrong.
""",
    )


def test_explain_identical_answers_prints_one(cli):
    result = cli("explain", write_export("new.json", 0), "gift", "-b", write_export("old.json"))
    assert "Answer, identical in both runs\n  No\n" in result.out


@pytest.mark.parametrize(
    ("name", "index"),
    [("Hours", 2), ("hours", 2), ("t1", 1), ("Row 4", 3), ("SALE", 0), ("Can I return a s...", 0)],
)
def test_explain_label_id_or_row_selects_case(name, index, cli):
    assert cli("explain", write_export("run.json"), name).out.splitlines()[0] == LABELS[index]


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("return", "fits 2 cases"),
        ("Hours on Sundy", "Did you mean `Hours on Sunday`"),
        ("row 5", "no case is named"),
        ("", "no case is named"),
    ],
)
def test_explain_ambiguous_or_unknown_name_exits_2(name, message, cli):
    result = cli("explain", write_export("run.json"), name)
    assert (result.code, message in result.err) == (2, True)


def test_explain_variants_prints_worst_repeat_of_each(cli):
    rows = [
        {
            "case": "q",
            "label": "x",
            "variant": v,
            "scores": {"q": q},
            "details": {"actual": f"{v}{q}"},
        }
        for v in "ab"
        for q in (1, 0)
    ]
    lines = cli("explain", write_script(Path("run.json"), rows), "x").out.splitlines()
    assert {"  a0", "  b0", "  q  1, 0"} <= set(lines)


def test_explain_artifact_prints_scores_only(cli):
    cli("convert", write_export("run.json"), "-o", "stored.json")
    result = cli("explain", "stored.json", "gift")
    assert (result.code, "holds scores only" in result.out) == (0, True)


def test_explain_control_sequences_are_sanitized(cli):
    out = cli(
        "explain", write_export("run.json", actual="\x1b[2J\n::error::x\n##[group]y"), "gift"
    ).out
    assert "group]y" in out
    assert not any(code in out for code in ("\x1b", "  ::error", "##["))
