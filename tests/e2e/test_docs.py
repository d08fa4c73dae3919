"""The manual's commands, examples, links and schemas are true."""

import re
from pathlib import Path

import jsonschema
import pytest

from evalforge_core import kit, load_policy, load_run
from support import DATA, ROOT, read_json
from support.docs import (
    ACCEPT_GUIDE,
    PAGES,
    SUITES_PAGE,
    TUTORIAL,
    assert_console_blocks_match,
    list_anchors,
    read_code_blocks,
)


def parametrize_pages(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: str(page.relative_to(ROOT)))


@pytest.fixture
def with_examples(cli):
    Path("examples").symlink_to(ROOT / "examples")


@parametrize_pages(
    [
        page
        for page in PAGES
        if read_code_blocks(page, "console") and page not in (ACCEPT_GUIDE, SUITES_PAGE, TUTORIAL)
    ]
)
@pytest.mark.usefixtures("with_examples")
def test_docs_console_blocks_match_output(page, cli):
    assert_console_blocks_match(page, cli)


@pytest.mark.usefixtures("with_examples")
def test_readme_first_command_succeeds(cli):
    gate, test = read_code_blocks(ROOT / "README.md", "sh")
    assert cli(*gate.partition("bin/evalforge ")[2].split()).code == 0
    assert test in (ROOT / ".ci/run").read_text()


@pytest.mark.usefixtures("with_examples")
def test_docs_python_example_runs():
    exec(read_code_blocks(ROOT / "docs/python-api.md", "python")[0], {})
    assert "BLOCKED" in Path("summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("page", "language", "load"),
    [
        ("docs/policy.md", "yaml", load_policy),
        ("docs/formats.md", "json", load_run),
        ("docs/evaluators/table.md", "csv", load_run),
    ],
)
def test_docs_example_files_load(page, language, load, tmp_path):
    path = tmp_path / f"example.{language}"
    for block in read_code_blocks(ROOT / page, language):
        path.write_text(block)
        assert load(path).digest()


def test_tutorial_code_matches_example_plugin():
    names = ("pyproject.toml", "tap_adapter.py", "badge_reporter.py", "tests/test_contract.py")
    files = [(ROOT / "examples/plugin" / name).read_text() for name in names]
    assert read_code_blocks(TUTORIAL, "toml") + read_code_blocks(TUTORIAL, "python") == files


def test_plugin_reference_lists_every_result_field():
    reference = (ROOT / "docs/plugin-api.md").read_text(encoding="utf-8")
    assert [name for name in kit.Result.__struct_fields__ if f"`{name}`" not in reference] == []


@parametrize_pages(PAGES)
def test_docs_relative_links_resolve(page):
    links = re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8"))
    for path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), path
        assert not anchor or anchor in list_anchors(target), f"{path}#{anchor}"


@pytest.mark.parametrize("name", ["artifact", "baseline", "policy", "report", "suites"])
def test_published_schemas_match_the_models(name, cli):
    published = ROOT / f"docs/schemas/{name}.json"
    assert cli("schema", name).out == published.read_text()
    for stored in (DATA / "formats").glob(f"{name}-*.json"):
        jsonschema.validate(read_json(stored), read_json(published))
