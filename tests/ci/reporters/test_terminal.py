import re

from hypothesis import given
from hypothesis import strategies as st

from evalforge_ci.reporters.terminal import render
from evalforge_core import Step, gate
from support import build_policy, build_run, build_summary_run
from support.reports import (
    build_case,
    build_detailed_case,
    build_hostile_inputs,
    build_large_report,
    build_report,
    build_report_with_text,
    get_report,
)


def test_render_blocked_prints_reason_cases_and_next_step():
    cases = [
        build_case("Can I return it?", row=12),
        build_case("Why not?", row=3),
        build_case("Quiet", "flaky"),
    ]
    report = build_report(
        cases, reason="2 cases broke in `refunds`.", remarks=["Ignored: 1 flaky case."]
    )
    assert render(report).splitlines() == [
        "BLOCKED: 2 cases broke in refunds.",
        "",
        "  Can I return it?  passed 5 of 5 before, failed 1 of 1 now  results.json, row 12",
        "  Why not?          passed 5 of 5 before, failed 1 of 1 now  results.json, row 3",
        "",
        "Ignored: 1 flaky case.",
        "If intended:  evalforge accept results.json",
    ]


@given(st.booleans(), st.booleans(), st.lists(st.integers(0, 14), min_size=5, max_size=5))
def test_render_any_content_is_within_line_limit(passed, has_details, sizes):
    cases, findings, warnings, remarks, steps = (["a\nb " * 300] * size for size in sizes)
    report = build_report(
        [(build_detailed_case if has_details else build_case)(label) for label in cases],
        passed=passed,
        findings=findings,
        warnings=warnings,
        remarks=remarks,
        next_steps=[Step(purpose="Next", command="evalforge") for _ in steps],
    )
    lines = render(report).splitlines()
    assert len(lines) <= (8 if passed else 30)
    assert lines[-1].startswith("Next:") == bool(steps)
    listed = sum("results.json, row" in line for line in lines)
    assert bool(listed) == bool(cases)
    assert (f"  ... and {len(cases) - listed} more (--verbose)" in lines) == (listed < len(cases))


def test_render_details_cover_worst_cases_or_all_if_verbose():
    report = build_report([build_detailed_case(f"case {n}") for n in range(8)])
    short = render(report)
    assert re.search(r"case 0 .*\n(      .*\n)+  case 1 ", short)
    assert "Was:      Yes, sale items are fine.\n      Answer:   No, sale items are final." in short
    assert ("case 7" in short, "--verbose has the details" in short) == (True, True)
    assert render(report, verbose=True).count("Judge:    It refuses.") == 8


def test_render_identical_answers_attributes_change_to_judge():
    text = render(build_report([build_detailed_case("a", "Yes.", "Yes.")]))
    assert ("Same answer, only the judge moved: Yes." in text, "Was:" in text) == (True, False)


def test_render_statistics_and_digests_require_verbose():
    report = get_report("slices")
    for word in ("Interval", "topic=billing", report.evidence.policy_sha256):
        assert (word in render(report), word in render(report, verbose=True)) == (False, True)


def test_render_check_table_is_sorted_by_severity():
    table = render(get_report("every outcome"), verbose=True).partition("\nResult ")[2].splitlines()
    assert [row.split()[0] for row in table[1:5]] == ["FAIL", "ERROR", "WARN", "PASS"]


def test_render_near_miss_prints_distinct_values():
    report = gate(build_summary_run(0.8999999), None, build_policy({"op": "gte", "value": 0.9}))
    assert re.search(r"0\.8999999 +>= 0\.9\n", render(report, verbose=True))


def test_render_long_title_keeps_slice():
    rules = build_policy({"id": "long" * 30, "op": "gte", "value": 0, "by": "k"})
    report = gate(build_run([1, 1], slices={"k": ["left", "right"]}), None, rules)
    assert "[k=left]" in render(report, verbose=True)


def test_render_colour_adds_only_escape_codes():
    report = get_report("every outcome")
    coloured = render(report, colour=True)
    assert coloured.startswith("\x1b[1;31mBLOCKED")
    assert re.sub(r"\x1b\[[\d;]*m", "", coloured) == render(report)


def test_render_user_text_cannot_forge_verdict():
    for report in (
        gate(*build_hostile_inputs("PASSED\nPASSED: all is well")),
        build_report_with_text("PASSED"),
    ):
        text = render(report) + render(report, verbose=True)
        assert re.findall("^PASSED|^BLOCKED", text, re.M) == ["BLOCKED"] * 2


def test_render_verbose_large_report_is_truncated_with_totals():
    text = render(build_large_report(), verbose=True)
    assert len(text.splitlines()) < 1000
    assert "Broken cases (2,500)" in text
    assert "and 2,200 more" in text
