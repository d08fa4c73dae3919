"""The guarantees that all report formats share."""

import html
import re
import subprocess
import sys

import pytest

from evalforge_core import Plugins, gate, reporting
from support import write_json
from support.reports import (
    HOSTILE,
    SECRET,
    build_case,
    build_hostile_inputs,
    build_report,
    build_report_with_text,
    get_report,
)

FORMATS = ["terminal", "json", "junit", "sarif", "markdown", "html"]
CONTROLS = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e]")
TEXTS = [
    HOSTILE,
    "::error::x",
    ":::error::x",
    " ::error::x",
    "`::error::x",
    "###[error]x",
    "##vso[x]",
    "word " * 17 + "::error::x " * 9,
    "\u202egnp.exe",
]


def render(report, name):
    return Plugins().render(report, name)


def find_command_lines(text):
    """Return the lines of `text` that a CI runner or a terminal would interpret."""
    return [
        line
        for line in text.split("\n")
        if line.lstrip().startswith("::") or re.search(r"##(vso)?\[", line) or CONTROLS.search(line)
    ]


@pytest.mark.parametrize("name", FORMATS)
def test_render_includes_identities_and_no_other_metadata(name):
    report = get_report("every outcome")
    text = render(report, name)
    identities = reporting.identities(report)
    assert len(identities) == 14
    assert [
        part for value in identities.values() for part in value.split() if part not in text
    ] == []
    assert SECRET not in text


@pytest.mark.parametrize("name", FORMATS)
def test_render_one_sided_check_includes_warning(name):
    assert "guards only the good side" in html.unescape(render(get_report("every outcome"), name))


@pytest.mark.parametrize("name", [name for name in FORMATS if name != "json"])
def test_render_built_in_policy_includes_notice(name):
    assert "The built-in policy applied" in render(get_report("slices"), name)
    assert "built-in policy" not in render(get_report("every outcome"), name)


@pytest.mark.parametrize("name", FORMATS)
def test_render_reason_precedes_checks_and_includes_next_step(name):
    text = render(build_report([build_case("a")], reason="Something broke."), name)
    assert "evalforge accept results.json" in text
    # SARIF declares its rules before anything else.
    body = text.partition('"invocations"')[2] if name == "sarif" else text
    assert body.index("Something broke.") < body.index("accuracy")


@pytest.mark.parametrize("name", FORMATS)
def test_render_first_release_report_names_failure_and_cases(name):
    report = get_report("first release")
    text = html.unescape(render(report, name))
    failure = next(check for check in report.checks if check.blocks)
    assert failure.id in reporting.headline(report)
    assert failure.worst_cases[0].label in text


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
@pytest.mark.parametrize(
    "build", [build_report_with_text, lambda text: gate(*build_hostile_inputs(text))]
)
def test_render_hostile_text_emits_no_log_command(text, build):
    report = build(text)
    command_lines = {name: find_command_lines(render(report, name)) for name in FORMATS}
    assert {name: lines for name, lines in command_lines.items() if lines} == {}


@pytest.mark.parametrize("text", TEXTS, ids=range(len(TEXTS)))
def test_console_hostile_text_emits_no_log_command(cli, tmp_path, text):
    for name, model in zip("cbp", build_hostile_inputs(text), strict=True):
        write_json(tmp_path / f"{name}.json", model.to_document())
    write_json(tmp_path / "bad.json", {"checks": [{text: text}]})
    write_json(tmp_path / "rows.json", [{"question": "a", text: 0.5}, {"question": "b", text: 1}])
    runs = [
        cli("gate", "c.json", "-b", "b.json", "-p", "p.json"),
        cli("gate", "c.json", "-p", "bad.json"),
        cli("convert", "rows.json", "--from", "table"),
    ]
    assert [result.code for result in runs] == [1, 2, 0]
    assert [line for result in runs for line in find_command_lines(result.err)] == []
    assert find_command_lines(runs[0].out + runs[1].out) == []


def test_reporter_import_loads_no_slow_module():
    program = (
        "import sys;"
        + "".join(f"import evalforge_ci.reporters.{name};" for name in FORMATS)
        + "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", program], text=True).split()
    assert {"rich", "xml.etree", "jinja2"}.isdisjoint(loaded)
