"""The history page, as text and in headless Chromium."""

from datetime import UTC, datetime, timedelta

import pytest

from evalforge_ci.file_signatures import is_built_in_report
from evalforge_ci.reporters.history.html import render
from evalforge_core import History, load_history, plain
from evalforge_core.history.records import write_record
from support import build_run, build_summary_run, chromium
from support.reports import HOSTILE

START = datetime(2026, 1, 1, tzinfo=UTC)
LABELS = "#grid-rows .label"
SCORES = {
    "Stable greeting": [1] * 40,
    "Flaky refund": [0, 1] * 19 + [1, 1],
    "Broken refund": [1] * 30 + [0] * 10,
    "Always failing": [None] * 5 + [0] * 35,
}
STABLE, FLAKY, BROKEN, FAILING = SCORES
# Each chart label that leaves its card or overlaps another, and each grid figure that is cut.
FIND_LAYOUT_ERRORS = """[...document.querySelectorAll(".chart")].flatMap(chart => {
  const card = chart.getBoundingClientRect(), texts = [...chart.querySelectorAll("text, h3")];
  const boxes = texts.map(text => text.getBoundingClientRect());
  return texts.filter((_, index) => {
    const a = boxes[index];
    return a.left < card.left || a.right > card.right || a.bottom > card.bottom || boxes.some(
      b => b !== a && a.left < b.right && b.left < a.right
        && a.top + 1 < b.bottom && b.top + 1 < a.bottom);
  });
}).concat([...document.querySelectorAll("#grid svg ~ span")].filter(
  figure => figure.scrollWidth > figure.clientWidth)).map(element => element.textContent)"""


def build_change_point(metric, run, end_run, text):
    return {
        "metric": metric,
        "kind": "step" if run == end_run else "slide",
        "revision": text,
        "previous_revision": "a" * 40,
        "end_revision": text,
        "time": START,
        "run": run,
        "end_run": end_run,
        "before": 0.9,
        "after": 0.6,
        "is_worse": True,
        "cases": [{"id": "c", "label": text, "before": 1, "after": 0}],
        "case_count": 3,
        "causes": [f"The model became `{text.replace('`', '')}`."],
        "description": f"`{metric.replace('`', '')}` fell from 0.9 to 0.6.",
    }


def build_history(text="correct", scores=SCORES, spans=((5, 20), (30, 30))):
    """Build a history with `text` as its score's name, its revisions and a case's label."""
    runs = range(len(next(iter(scores.values()))))
    trends = [
        (text, "ratio", "higher", 0.9),
        ("tone", "score", "lower", 0.00123),
        ("cost", "usd", "lower", 0.000123),
        ("latency", "ms", "lower", 1234),
        ("tokens", "count", "neutral", 123_456_789),
    ]
    grid = [{"id": k, "label": k, "metric": text, "scores": row} for k, row in scores.items()]
    tones = {text: 0.00123, "Polite": 0.0001}
    grid += [
        {"id": k, "label": k, "metric": "tone", "scores": [value] * len(runs)}
        for k, value in tones.items()
    ]
    document = {
        "headline": f"`{text.replace('`', '')}` changed.",
        "runs": [{"file": "f", "time": START + timedelta(n), "revision": text} for n in runs],
        "trends": [
            {
                "metric": metric,
                "unit": unit,
                "direction": direction,
                "is_score": unit in ("ratio", "score"),
                "values": [None if n == 2 else level * (1 - n % 7 / 40 - n / 300) for n in runs],
            }
            for metric, unit, direction, level in trends
        ],
        "change_points": [build_change_point(text, *span, text) for span in spans],
        "failing": [{"id": "c", "label": text, "metric": text, "description": "failing since `b`"}],
        "grid": grid,
    }
    return History.model_validate(document)


def build_large_history():
    scores = {f"case {n}": [float((n + run) % 9 > 0) for run in range(100)] for n in range(500)}
    return build_history(scores=scores, spans=[(run, run) for run in range(3, 100, 3)])


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (executable := chromium.find_executable()):
        pytest.skip("Chromium is not on PATH")
    instance = chromium.Browser(executable, tmp_path_factory.mktemp("profile"))
    yield instance
    instance.close()


@pytest.fixture
def open_page(browser, tmp_path):
    def open_history(history, **screen):
        path = tmp_path / "history.html"
        path.write_text(render(history), encoding="utf-8")
        browser.open_file(path, **screen)
        return browser

    return open_history


def select_next_option(page, control):
    page.focus_element(control)
    page.press_key("ArrowDown")


def get_errors(page):
    return page.get_events("Log.entryAdded") + page.get_events("Runtime.exceptionThrown")


def test_render_matches_file_signature():
    assert is_built_in_report(render(build_history(HOSTILE)).encode())


def test_render_large_grid_takes_under_four_bytes_per_cell():
    assert len(render(build_large_history()).encode()) < 4 * 500 * 100 + 50_000


@pytest.mark.parametrize("width", [320, 390, 1200])
@pytest.mark.parametrize(
    "build", [build_history, build_large_history, lambda: build_history("W" * 300)]
)
def test_page_fits_viewport_without_requests_or_errors(open_page, build, width):
    page = open_page(build(), width=width)
    page.evaluate("document.querySelector('#grid details').open = true")
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    select_next_option(page, "#metric")
    assert page.evaluate(FIND_LAYOUT_ERRORS) == []
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert len(page.get_events("Network.requestWillBeSent")) == 1
    assert get_errors(page) == []


def test_page_marks_and_lists_steps_and_slides(open_page):
    page = open_page(build_history())
    assert page.get_visible_texts(".marker:has(rect) text") == ["▼1"]
    assert page.get_visible_texts(".marker:has(line) text") == ["▼2"]
    assert page.get_visible_texts(".change .badge") == ["▼2 worse", "▼1 worse"]
    assert [text.split() for text in page.get_visible_texts(".change:first-of-type dd")] == [
        ["2026-01-31", "00:00", "correct"],
        ["aaaaaaa..correct"],
        ["The", "model", "became", "correct."],
        ["correct", "1", "→", "0", "and", "2", "more"],
    ]
    assert page.get_visible_texts("#failing td") == ["failing since b"]


def test_grid_order_control_sorts_cases(open_page):
    page = open_page(build_history())
    assert page.get_visible_texts(LABELS) == [BROKEN, STABLE, FAILING, FLAKY]
    assert page.get_visible_texts("#grid .case:first-child svg ~ span") == ["0", "0.75", "1"]
    for expected in (
        [FAILING, BROKEN, FLAKY, STABLE],
        [FAILING, FLAKY, BROKEN, STABLE],
        [FLAKY, BROKEN, STABLE, FAILING],
        [FAILING, BROKEN, FLAKY, STABLE],
    ):
        select_next_option(page, "#order")
        assert page.get_visible_texts(LABELS) == expected


@pytest.mark.parametrize(
    ("query", "expected"), [("REFUND", [BROKEN, FLAKY]), ("refund fla", [FLAKY]), ("zebra", [])]
)
def test_grid_search_filters_cases(open_page, query, expected):
    page = open_page(build_history())
    page.focus_element("#search")
    page.type_text(query)
    assert page.get_visible_texts(LABELS) == expected


def test_grid_worse_score_has_taller_bar_in_either_direction(open_page):
    page = open_page(build_history())
    heights = "[...document.querySelectorAll('#grid svg')].map(svg => Math.max("
    heights += "...[...svg.children].slice(0, 2).map(path => path.getBBox().height)))"
    assert page.evaluate(heights) == [20, 2, 20, 20]
    select_next_option(page, "#metric")
    assert page.get_visible_texts(LABELS) == ["correct", "Polite"]
    assert page.evaluate(heights) == [20, 2]


def test_grid_enter_key_lists_scores_latest_first(open_page):
    page = open_page(build_history())
    page.focus_element("#grid .case:nth-child(3) summary")
    page.press_key("Enter")
    page.call("Runtime.evaluate", expression="new Promise(r => setTimeout(r))", awaitPromise=True)
    assert page.get_visible_texts("#grid li b") == ["0"] * 35 + ["no score"] * 5


def test_grid_large_history_paginates_and_searches_all_cases(open_page):
    page = open_page(build_large_history())
    assert page.get_visible_texts("#count") == ["Showing 50 of 500"]
    page.focus_element("#more")
    page.press_key("Enter")
    assert len(page.get_visible_texts(LABELS)) == 250
    page.focus_element("#search")
    page.type_text("499")
    assert page.get_visible_texts(LABELS) == ["case 499"]


def test_page_hostile_text_creates_no_elements(open_page):
    names = "[...document.querySelectorAll('*')].map(e => [e.tagName, ...e.getAttributeNames()])"
    expected = open_page(build_history("x")).evaluate(names)
    page = open_page(build_history(HOSTILE))
    assert page.evaluate(names) == expected
    select_next_option(page, "#metric")
    assert plain(HOSTILE) in page.get_visible_texts(LABELS)


def test_page_without_scripts_shows_charts_and_changes(open_page):
    page = open_page(build_history(), scripts=False)
    assert len(page.get_visible_texts(".chart, .change")) == 7
    assert page.get_visible_texts("input, select, button") == []


@pytest.mark.parametrize(
    ("runs", "case", "labels"),
    [
        ([build_summary_run(0)], None, []),
        ([build_run([1])], None, ["c0"]),
        ([build_run([1, 1])] * 110 + [build_run([0, 1])] * 10, "c0", ["c0"]),
        ([build_run([1, 0], ids="aa", variants="xy")] * 2, None, ["a"]),
    ],
)
def test_page_recorded_history_opens_without_errors(open_page, tmp_path, runs, case, labels):
    for index, run in enumerate(runs):
        write_record(run, tmp_path / "runs", None, START + timedelta(index))
    page = open_page(load_history(tmp_path / "runs", case, grid=True), width=390)
    assert page.get_visible_texts(LABELS) == labels
    assert page.evaluate(FIND_LAYOUT_ERRORS) + get_errors(page) == []
