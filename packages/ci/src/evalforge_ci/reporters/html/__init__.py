"""One self-contained page that works offline."""

from evalforge_core import Report, Reporter, hookimpl
lazy from evalforge_ci.reporters.html.page import render_page


def render(report: Report) -> str:
    return render_page(report)


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("html", "one self-contained HTML page", render)]
