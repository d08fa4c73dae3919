import re

import pytest
from markdown_it import MarkdownIt

from evalforge_ci.reporters.markdown import MAX_BYTES, render
from evalforge_core import gate
from support.reports import (
    HOSTILE,
    build_case,
    build_detailed_case,
    build_hostile_inputs,
    build_large_report,
    build_report,
    build_report_with_text,
)

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])
ALLOWED_HTML = re.compile(r"<details><summary>[\w ,()]+</summary>|</details>")


def test_render_uncollapsed_part_has_reason_cases_and_next_step():
    report = build_report(
        [build_detailed_case("Can I?"), build_case("Quiet", "flaky")], warnings=["Cost is up 30%."]
    )
    visible, _, collapsed = render(report).partition("<details>")
    assert visible.startswith("## ❌ EvalForge: BLOCKED\n\n2 cases broke.\n\n> **Warning:** Cost")
    assert (
        "| `Can I?` | passed 5 of 5 before, failed 1 of 1 now | `results.json, row 1` |" in visible
    )
    assert "- Answer: `No, sale items are final.`" in visible
    assert visible.endswith("`evalforge accept results.json`\n\n")
    assert ("Quiet" in visible, "Interval" in visible, "Interval" in collapsed) == (
        False,
        False,
        True,
    )


def test_render_command_is_verbatim():
    report = build_report_with_text("a `b` | c")
    spans = [span for block in PARSER.parse(render(report)) for span in block.children or ()]
    assert report.summary.next_steps[0].command in [span.content for span in spans]


@pytest.mark.parametrize("text", ["case", "🙂" * 400], ids=["short", "long"])
def test_render_large_report_fits_comment_with_omitted_counts(text):
    report = build_large_report(text).model_copy(
        update={"notices": [f"`{text}` {n}" for n in range(100)]}
    )
    markdown = render(report)
    assert len(markdown.encode()) <= MAX_BYTES < 65_536
    rows = markdown.count("| ❌ fail")
    assert rows > 0
    assert f"and {len(report.checks) - rows:,} more results" in markdown
    assert re.search(r"and 2,4\d\d more cases", markdown)
    assert re.search(r"and \d+ more notes", markdown)
    assert report.evidence.policy_sha256 in markdown


def test_render_long_names_fit_comment():
    assert len(render(gate(*build_hostile_inputs("🙂" * 20_000))).encode()) <= MAX_BYTES
    assert len(render(build_report_with_text("🙂" * 20_000)).encode()) <= MAX_BYTES


@pytest.mark.parametrize(
    "text",
    [HOSTILE, "@name #12", "`@name", "@name\\", "a\\\\|@name", "\n\n# @name", "` ` @name <b>"],
    ids=range(7),
)
def test_render_user_text_is_only_in_code_spans(text):
    blocks = PARSER.parse(
        render(gate(*build_hostile_inputs(text))) + "\n" + render(build_report_with_text(text))
    )
    spans = [span for block in blocks for span in block.children or ()]
    assert {span.type for span in spans} <= {"text", "code_inline", "strong_open", "strong_close"}
    unescaped = "".join(span.content for span in spans if span.type == "text")
    assert re.findall(r"@name|#12|`|\||alert", unescaped) == []
    assert any("@name" in span.content for span in spans)
    raw = [block.content.strip() for block in blocks if block.type == "html_block"]
    assert [html for html in raw if not ALLOWED_HTML.fullmatch(html)] == []


def test_render_user_text_preserves_structure():
    def list_block_types(text):
        return [block.type for block in PARSER.parse(render(gate(*build_hostile_inputs(text))))]

    assert list_block_types(HOSTILE) == list_block_types("x")
