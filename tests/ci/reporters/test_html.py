"""The page's text. `test_html_browser.py` tests it in a browser."""

import re
from html import unescape

import pytest

from evalforge_ci.reporters.html import render
from evalforge_core import gate, gate_files, limits, plain, reporting
from evalforge_core.models.report import Interval
from evalforge_core.report.builder import build_review_result
from support import build_policy, build_run, build_summary_run
from support.reports import (
    REPORT_NAMES,
    build_case,
    build_detailed_case,
    build_large_report,
    build_report,
    get_report,
)


def extract_text(page):
    return unescape(re.sub(r"<[^>]*>", "", page.partition("<body>")[2]))


def list_sections(page):
    return re.findall(r'<section id="(\w+)"', page)


def get_plot_positions(**fields):
    """Return the horizontal positions in the plot of one result, by shape."""
    report = gate(
        build_summary_run(0.8),
        build_summary_run(0.9),
        build_policy({"op": "delta_gte", "value": -0.02}),
    )
    page = render(
        report.model_copy(update={"checks": [report.checks[0].model_copy(update=fields)]})
    )
    shapes = {"point": [float(x) for x in re.findall(r'<circle cx="(.+?)%', page)]}
    for kind, *ends in re.findall(r'<line class="(.+?)" x1="(.+?)%" x2="(.+?)%', page):
        shapes[kind] = sorted({*shapes.get(kind, ()), *map(float, ends)})
    shapes["beyond"] = [float(x) for x in re.findall(r'<rect x="(.+?)%', page)]
    return shapes


def build_interval(low, high, **fields):
    return Interval(low=low, high=high, confidence=0.95, state="inconclusive", **fields)


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_starts_with_verdict_and_includes_all_messages(name):
    report = get_report(name)
    text = extract_text(render(report))
    assert text.lstrip("\n ✓✕!").startswith("PASSED" if report.passed else "BLOCKED")
    for sentence in (
        reporting.summary_of(report).reason,
        *report.notices,
        *(check.message for check in report.checks),
    ):
        assert plain(sentence).replace("`", "") in text


def test_render_omits_empty_sections():
    all_sections = ["cases", "slices", "results", "unchecked", "evidence"]
    assert list_sections(render(get_report("slices"))) == all_sections
    assert list_sections(render(get_report("every outcome"))) == ["results", "evidence"]


def test_render_variants_are_in_one_grid():
    grid = (
        render(get_report("variants")).partition('<section id="slices"')[2].partition("</table>")[0]
    )
    assert len(re.findall(r">bot-", grid)) == 4
    assert grid.count('aria-label="pass"') == 16


@pytest.mark.parametrize(("direction", "worst_first"), [("higher", "acb"), ("lower", "bca")])
def test_render_slices_are_sorted_worst_first(direction, worst_first):
    baseline, candidate = (
        build_run(scores, slices={"k": ["a", "b", "c"]}, direction=direction)
        for scores in ([0.5, 0.5, 0.5], [0.49, 0.52, 0.5])
    )
    page = render(
        gate(candidate, baseline, build_policy({"op": "no_regression", "value": 0.5, "by": "k"}))
    )
    assert "".join(re.findall(r'<th scope="row">(?:<a[^>]*>)?([abc])<', page)) == worst_first


def test_render_csp_allows_only_inline_assets():
    page = render(get_report("slices"))
    [rules] = re.findall(r'Content-Security-Policy" content="(.+?)"', page)
    assert rules.startswith("default-src 'none';")
    assert "unsafe" not in rules
    assert re.findall(r'src=|href="[^#]|url\(|@import|https?:', page) == []


def test_plot_positions_are_to_scale():
    shapes = get_plot_positions(interval=build_interval(-0.2, 0.1))
    [low, high], [zero] = shapes["interval"], shapes["zero"]
    assert 0 < low < zero < high < 100
    assert shapes["point"] == [pytest.approx((low + zero) / 2, abs=0.1)]
    assert shapes["limit"] == [pytest.approx(zero - (high - zero) / 5, abs=0.1)]


def test_plot_failing_region_is_shaded():
    assert get_plot_positions()["beyond"] == [0]
    upper = get_plot_positions(wants="lower")
    assert upper["beyond"] == upper["limit"]
    assert len(get_plot_positions(op="no_change")["limit"]) == 2


def test_plot_unbounded_interval_reaches_edge():
    assert get_plot_positions(interval=build_interval(None, None))["interval unbounded"] == [0, 100]
    assert (
        0 < get_plot_positions(interval=build_interval(-0.2, None))["interval unbounded"][0] < 100
    )


def test_plot_fraction_interval_is_omitted():
    assert get_plot_positions(interval=build_interval(0.5, 0.9, of="share")) == get_plot_positions()


@pytest.mark.parametrize(
    ("observed", "limit"), [(0.0, 0.0), (1.7e308, -1.7e308), (5e-324, 0.0), (1e-299, 0.0)]
)
def test_plot_extreme_values_stay_in_bounds(observed, limit):
    shapes = get_plot_positions(observed=observed, limit=limit)
    assert [0 < x < 100 for x in shapes["point"] + shapes["limit"]] == [True, True]


def test_render_large_report_is_truncated_with_totals():
    page = render(build_large_report())
    text = extract_text(page)
    assert len(page.encode()) < 6_000_000
    assert "2,000 of 2,400 results" in text
    assert page.count('<details class="case broken"') == 2500
    assert "40 of 200 rows" in text


def list_result_rows(report):
    rows = re.findall(r'<summary class="line">(.+?)</summary>', render(report), re.DOTALL)
    texts = (re.sub(r"<svg.*</svg>|<[^>]*>", " ", row, flags=re.DOTALL) for row in rows)
    return [" ".join(unescape(text).split()) for text in texts]


def test_render_pass_rates_are_in_percent():
    report = build_report([build_case("a")])
    assert "100% → 0%" in extract_text(render(report))
    assert list_result_rows(report)[0].endswith("-33 pts ≥ -2 pts")


@pytest.mark.parametrize(
    ("scores", "expected"), [([1, 0, 1, 0], "50% ≥ 80%"), ([0.7, 0.3, 1, 0], "0.5 ≥ 0.8")]
)
def test_render_without_baseline_uses_banner_format(scores, expected):
    report = gate(build_run(scores), None, build_policy({"op": "gte", "value": 0.8}))
    assert f"is {expected.split()[0]};" in report.summary.reason
    assert list_result_rows(report)[0].endswith(expected)
    assert "No cases are listed" in render(report)


@pytest.mark.parametrize(
    ("fields", "expected"),
    [
        ({"outcome": "pass", "within_noise": True}, "~ noise accuracy within noise -33 pts"),
        (
            {"outcome": "fail", "broken_count": 2, "observed": 0.0125},
            "✕ fail accuracy 2 cases broke +1.2 pts",
        ),
    ],
)
def test_render_outcome_that_differs_from_mean_is_explained(fields, expected):
    report = build_report([build_case("a")])
    check = report.checks[0].model_copy(update={"id": "accuracy", "broken_count": None} | fields)
    [row] = list_result_rows(report.model_copy(update={"checks": [check]}))
    assert row.startswith(expected)


def test_render_needs_approval_shows_review_result():
    fields = {"status": "needs_approval", "checks": [build_review_result("It lowers `a`.")]}
    page = render(build_report([build_case("a")]).model_copy(update=fields))
    assert "needs approval</small></h1>" in page
    assert '<details class="result error" open>' in page
    assert "The change's own baseline and policy" in extract_text(page)
    assert "cases that got worse" not in page


def test_render_absent_details_and_slices_name_their_options():
    text = extract_text(render(get_report("missing")))
    assert ("--details adds" in text, "--slice-by KEY" in text) == (True, True)
    case = build_detailed_case("a")
    assert 'class="muted absent"' not in render(build_report([case]))
    case = case.model_copy(update={"baseline_details": None})
    assert "--baseline with an export" in extract_text(render(build_report([case])))


def test_render_difference_beyond_detail_limit_is_shown(tmp_path):
    for name, word, score in (("old", "Always", 1), ("new", "Never", 0)):
        answer = "Preamble. " * limits.DETAIL_CHARACTERS + word + " Epilogue." * 500
        rows = [f"question {n},{answer},{score}" for n in range(10)]
        (tmp_path / f"{name}.csv").write_text("\n".join(["input,output,correct", *rows]))
    report = gate_files(tmp_path / "new.csv", tmp_path / "old.csv", None, details=True)
    assert len(report.cases[0].details.actual) == limits.DETAIL_CHARACTERS
    page = render(report)
    assert ("<del>Always </del>" in page, "<ins>Never </ins>" in page) == (True, True)
