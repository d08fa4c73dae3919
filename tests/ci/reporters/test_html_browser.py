"""The page in headless Chromium, opened from a file."""

import pytest

from evalforge_ci.reporters.html import render
from evalforge_core import CaseDetails, CaseHistory, gate, gate_files, plain
from support import EXPORTS, build_policy, build_summary_run, chromium
from support.reports import (
    HOSTILE,
    REPORT_NAMES,
    build_case,
    build_detailed_case,
    build_hostile_inputs,
    build_large_report,
    build_report,
    build_report_with_text,
    get_report,
)

LABELS = "#case-list .name"
CASES = [
    build_detailed_case("Can I return a sale item?", row=12),
    build_case("Where is my parcel? " + "Please hurry. " * 20 + "Urgent", topic="shipping", row=3),
    build_case("A flaky refund", "flaky", row=20, worse_by=0.2),
    build_case("Is it fixed?", "fixed", topic="billing", row=7),
    build_case("Nothing new", "unchanged", row=1),
]
SALE, PARCEL, FLAKY, FIXED, SAME = (case.label for case in CASES)
# Each number in the page's text whose first and last characters are on different lines.
FIND_WRAPPED_NUMBERS = r"""(() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), split = [];
  while (walker.nextNode()) {
    const node = walker.currentNode;
    if (node.parentElement.closest("#evidence")) continue;
    for (const match of node.data.matchAll(/([≥≤] )?[-+]?\d[\d.,]*%?( of \d+)?/g)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      if (new Set([...range.getClientRects()].map(box => box.top)).size > 1) split.push(match[0]);
    }
  }
  return split;
})()"""

FIND_OVERLAPPING_LABELS = """[...document.querySelectorAll(".head")].flatMap(head => {
  const labels = [...head.querySelectorAll("text, .observed, .required")].flatMap(element => {
    const range = new Range();
    range.selectNodeContents(element);
    return [...range.getClientRects()].map(box => ({ box, text: element.textContent }));
  });
  return labels.filter(({ box }, n) => n && box.left < labels[n - 1].box.right).map(x => x.text);
})"""


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    if not (executable := chromium.find_executable()):
        pytest.skip("Chromium is not on PATH")
    instance = chromium.Browser(executable, tmp_path_factory.mktemp("profile"))
    yield instance
    instance.close()


@pytest.fixture
def visit(browser, tmp_path):
    def open_page(report, **screen):
        path = tmp_path / "report.html"
        path.write_text(render(report), encoding="utf-8")
        browser.open_file(path, **screen)
        return browser

    return open_page


def select_option(page, control, text):
    page.focus_element(control)
    while page.evaluate("document.activeElement.selectedOptions[0].text") != text:
        page.press_key("ArrowDown")


def search_cases(page, query):
    page.focus_element("#search")
    page.type_text(query)


def get_bounding_box(page, selector):
    return page.evaluate(f"document.querySelector('{selector}').getBoundingClientRect().toJSON()")


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_page_mobile_viewport_fits_without_requests_or_errors(visit, name):
    page = visit(get_report(name), width=320)
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 320
    [request] = page.get_events("Network.requestWillBeSent")
    assert request["request"]["url"].endswith("/report.html")
    assert page.get_events("Log.entryAdded") + page.get_events("Runtime.exceptionThrown") == []


def test_page_long_words_fit_mobile_viewport(visit):
    for report in (gate(*build_hostile_inputs("W" * 300)), build_report_with_text("W" * 300)):
        assert visit(report, width=320).evaluate("document.documentElement.scrollWidth") == 320


@pytest.mark.parametrize("name", ["slices", "variants", "missing", "every outcome"])
def test_page_mobile_viewport_shows_reason_and_unbroken_numbers(visit, name):
    page = visit(get_report(name), width=390, height=660)
    page.evaluate("document.body.style.fontFamily = 'DejaVu Sans'")
    page.evaluate("document.querySelectorAll('details').forEach(e => e.open = true)")
    assert get_bounding_box(page, ".reason")["bottom"] < 660
    assert page.evaluate(FIND_WRAPPED_NUMBERS) == []


@pytest.mark.parametrize("width", [390, 820, 1100])
@pytest.mark.parametrize("name", ["slices", "variants", "missing", "small values"])
def test_page_labels_do_not_overlap(visit, name, width):
    if name == "small values":
        policy = build_policy({"op": "delta_gte", "value": -0.0002})
        report = gate(build_summary_run(0.0011), build_summary_run(0.0015), policy)
    else:
        report = get_report(name)
    assert visit(report, width=width).evaluate(FIND_OVERLAPPING_LABELS) == []


@pytest.mark.parametrize("name", ["slices", "variants", "missing"])
def test_page_mobile_viewport_shows_every_figure_without_scrolling(visit, name):
    page = visit(get_report(name), width=390)
    elements = "[...document.querySelectorAll('.scroll, td, .observed, .required, .history')]"
    overflowing = f"{elements}.filter(e => e.scrollWidth > e.clientWidth).map(e => e.textContent)"
    assert page.evaluate(overflowing) == []


def test_case_list_search_finds_unchanged_case_by_question(visit):
    details = CaseDetails(input="Filler. " * 50 + "Do you ship to Norway?")
    page = visit(build_report([*CASES, build_case("row 2", "unchanged", details=details)]))
    search_cases(page, "norway")
    [label] = page.get_visible_texts(".label")
    assert label.startswith("row 2 Filler.")


@pytest.mark.parametrize("width", [390, 1200])
def test_case_list_failed_call_shows_error_and_is_found_by_it(visit, width):
    directory = EXPORTS / "langsmith"
    report = gate_files(directory / "errored.csv", directory / "baseline.csv", None, details=True)
    page = visit(report, width=width)
    assert "model timed out on bk-03" in "".join(page.get_visible_texts(".case dd"))
    search_cases(page, "TimeoutError")
    assert "At what hour does the depot open?" in page.get_visible_texts(".question")[0]
    assert page.get_visible_texts("#count") == ["Showing 2 of 2"]


def test_case_list_counts_include_unlisted_cases(visit):
    counts = {"broken": 2, "fixed": 1, "flaky": 701, "unchanged": 5001}
    page = visit(build_report(CASES, counts=counts))

    def get_count_text():
        return page.get_visible_texts("#count")[0].partition(" (")[0]

    assert get_count_text() == (
        "Showing 4 of 704; 5,001 more with another status; this page omits 700 of them"
    )
    search_cases(page, "zebra")
    assert get_count_text() == "No listed case matches; this page omits 5,700 more, which may match"
    select_option(page, "#status", "broken")
    assert get_count_text() == "No case matches"


def test_case_long_answers_are_cut_around_first_difference(visit):
    answers = ("Preamble. " * 100 + word + " Epilogue." * 80 for word in ("Never", "Always"))
    page = visit(build_report([build_detailed_case("Long", *answers)]), width=390)
    assert page.get_visible_texts("del, ins") == ["Always ", "Never "]
    get_text = "document.querySelector('.case dl').innerText"
    assert page.evaluate(get_text).count("Preamble") <= 20
    page.focus_element(".full summary")
    page.press_key("Enter")
    assert page.evaluate(get_text).count("Preamble") > 100


def test_case_history_shows_control_scores_between_baseline_and_candidate(visit):
    history = CaseHistory(metric="accuracy", baseline=[1] * 10, control=[0] * 9, candidate=[0] * 8)
    page = visit(build_report([build_case("Old", "inherited", history=[history])]), width=390)
    assert page.get_visible_texts(".history") == ["→→"]
    assert len(page.get_visible_texts(".history .bad")) == 17
    last_marker = get_bounding_box(page, ".history i:last-child")
    assert last_marker["right"] <= get_bounding_box(page, ".history")["right"]


def test_case_list_order_control_sorts_cases(visit):
    page = visit(build_report(CASES))
    assert page.get_visible_texts(LABELS) == [SALE, PARCEL, FLAKY, FIXED]
    assert page.get_visible_texts("#count") == ["Showing 4 of 4; 1 more with another status"]
    for order, labels in {
        "Best first": [FIXED, FLAKY, PARCEL, SALE],
        "Name": [FLAKY, SALE, FIXED, PARCEL],
        "File and row": [PARCEL, FIXED, SALE, FLAKY],
    }.items():
        select_option(page, "#order", order)
        assert page.get_visible_texts(LABELS) == labels


@pytest.mark.parametrize(
    ("query", "labels"),
    [
        ("URGENT parcel", [PARCEL]),
        ("refunds", [SALE, FLAKY, SAME]),
        ("row 12", [SALE]),
        ("zebra", []),
    ],
)
def test_case_list_search_matches_labels_slices_and_rows(visit, query, labels):
    page = visit(build_report(CASES))
    page.focus_element("#search")
    page.type_text(query)
    assert page.get_visible_texts(LABELS) == labels


def test_case_list_filters_combine(visit):
    page = visit(build_report(CASES))
    select_option(page, "#status", "broken")
    select_option(page, "#scope", "shipping")
    assert page.get_visible_texts(LABELS) == [PARCEL]


def test_slice_link_filters_cases_and_back_restores_filters(visit):
    page = visit(build_report(CASES))
    page.focus_element("#search")
    page.type_text("parcel")
    assert page.get_visible_texts(".grid a")[:2] == ["refunds", "shipping"]
    page.focus_element(".grid a")
    page.press_key("Enter")
    assert page.get_visible_texts(LABELS) == [SALE, FLAKY, SAME]
    page.go_back()
    assert page.evaluate("[search.value, scope.value]") == ["parcel", ""]
    assert page.get_visible_texts(LABELS) == [PARCEL]


def test_case_list_back_from_other_page_restores_filters(visit, tmp_path):
    page = visit(build_report(CASES))
    select_option(page, "#scope", "shipping")
    (tmp_path / "other.html").write_text("Elsewhere")
    page.open_file(tmp_path / "other.html")
    page.go_back()
    assert page.evaluate("scope.selectedOptions[0].text") == "shipping"
    assert page.get_visible_texts(LABELS) == [PARCEL]


def test_case_expanded_shows_full_label_and_answer_diff(visit):
    page = visit(build_report([*CASES, build_detailed_case("Same", "Yes.", "Yes.")]))
    assert (page.get_visible_texts("del"), page.get_visible_texts("ins")) == (
        ["Yes", "fine"],
        ["No", "final"],
    )
    closed = get_bounding_box(page, ".case:nth-child(2) .label")["height"]
    for n in (2, 5):
        page.focus_element(f".case:nth-child({n}) summary")
        page.press_key("Enter")
    assert get_bounding_box(page, ".case:nth-child(2) .label")["height"] > closed
    assert "Same answer, only the judge moved" in page.get_visible_texts(".case:nth-child(5) dt")


def test_page_tab_key_reaches_every_control(visit):
    page = visit(get_report("slices"))
    controls = "[...document.querySelectorAll('a, summary, input, select, button, [tabindex]')]"
    controls += ".filter(e => e.checkVisibility())"
    reached, count = [], page.evaluate(f"{controls}.length")
    for _ in range(count):
        page.press_key("Tab")
        reached.append(page.evaluate(f"{controls}.indexOf(document.activeElement)"))
    assert reached == list(range(count))


def test_page_enter_key_expands_result_and_paginates(visit):
    page = visit(build_report([build_case(f"case {n}") for n in range(30)]))
    assert page.get_visible_texts(".pass .explanation") == []
    page.focus_element(".result.pass summary")
    page.press_key("Enter")
    assert len(page.get_visible_texts(".pass .explanation")) == 1
    page.focus_element("#more")
    page.press_key("Enter")
    assert len(page.get_visible_texts(LABELS)) == 30
    assert "case 25" in page.evaluate("document.activeElement.textContent")
    assert page.get_visible_texts("#more") == []


def test_page_without_scripts_lists_all_cases(visit):
    page = visit(build_report(CASES), scripts=False)
    assert len(page.get_visible_texts(LABELS)) == len(CASES)
    assert page.get_visible_texts("input, select, button") == []


def test_page_follows_colour_scheme(visit):
    def get_brightness(scheme):
        page = visit(get_report("every outcome"), scheme=scheme)
        return int(
            page.evaluate("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0]")
        )

    assert get_brightness("dark") < 50 < 200 < get_brightness("light")


def test_page_outcome_badges_contain_text(visit):
    badges = visit(get_report("every outcome")).get_visible_texts(".badge")
    assert sorted(badge.split()[1] for badge in badges) == ["error", "fail", "pass", "warn"]


@pytest.mark.parametrize(
    "build", [build_report_with_text, lambda text: gate(*build_hostile_inputs(text))]
)
def test_page_hostile_text_creates_no_elements(visit, build):
    names = "[...document.querySelectorAll('*')].map(e => [e.tagName, ...e.getAttributeNames()])"
    harmless = visit(build("x\nx\nx " + "x" * 150)).evaluate(names)
    page = visit(build(HOSTILE))
    assert page.evaluate(names) == harmless
    assert plain(HOSTILE) in page.get_visible_texts(LABELS)


def test_page_large_report_paginates_and_searches_all_broken_cases(visit):
    page = visit(build_large_report())
    assert page.get_visible_texts("#count") == ["Showing 25 of 2,500"]
    assert len(page.get_visible_texts(".result")) <= 100
    page.focus_element("#search")
    page.type_text("case 2499")
    assert page.get_visible_texts(LABELS) == ["case 2499"]
