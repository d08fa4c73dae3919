"""The public entry point for rendering a comparison. docs/compare.md describes it."""

from evalforge_ci.reporters.comparison import markdown, terminal
from evalforge_ci.reporters.json import render_model
from evalforge_core import InputError, SideBySide
from evalforge_core.text import quote
lazy from evalforge_ci.reporters.comparison.html import render as render_html


def render(comparison: SideBySide, name: str) -> str:
    """Render `comparison` in the format `name`: terminal, markdown, json or html."""
    if name == "html":
        return render_html(comparison)
    if name == "json":
        return render_model(comparison)
    if name not in ("terminal", "markdown"):
        raise InputError(f"no format is named {quote(name)}", fix="see `evalforge compare --help`")
    return terminal.render(comparison) if name == "terminal" else markdown.render(comparison)
