"""The code blocks of the manual."""

import re
import shlex
import textwrap

from support import ROOT

PAGES = sorted(
    [
        *ROOT.glob("*.md"),
        *ROOT.glob("docs/**/*.md"),
        ROOT / "examples/README.md",
    ]
)
ACCEPT_GUIDE = ROOT / "docs/accept.md"
SUITES_PAGE = ROOT / "docs/suites.md"
TUTORIAL = ROOT / "docs/plugin-tutorial.md"


def read_code_blocks(page, language):
    text = page.read_text(encoding="utf-8")
    matches = re.findall(rf"^ *```{language}\n(.*?)^ *```", text, re.DOTALL | re.MULTILINE)
    return [textwrap.dedent(block) for block in matches]


def list_anchors(page):
    """Return the fragment identifiers that GitHub generates for the headings of `page`."""
    headings = re.findall(r"^#+ (.+)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def assert_console_blocks_match(page, run_cli):
    """Check each console block of `page` against `run_cli`. A `...` line matches any lines."""
    for block in read_code_blocks(page, "console"):
        assert_console_block_matches(block, run_cli)


def assert_console_block_matches(block, run_cli):
    for step in block.split("$ evalforge ")[1:]:
        command, *expected_lines = step.splitlines()
        code, output = run_cli(*shlex.split(command))[:2]
        pattern = "".join(
            r"(?:.*\n)*?" if line == "..." else re.escape(line) + "\n" for line in expected_lines
        )
        assert re.fullmatch(pattern, output), f"{command}\n{output}"
        assert code == output.startswith("BLOCKED"), command
