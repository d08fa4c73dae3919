"""A comparison as Markdown. User text is always in code spans."""

from collections.abc import Iterator

from evalforge_ci.reporters.comparison.table import build_table
from evalforge_ci.reporters.markdown import (
    MAX_BYTES,
    format_collapsed,
    format_omitted,
    format_table,
    join_blocks,
)
from evalforge_core import SideBySide
from evalforge_core import reporting as view
from evalforge_core.reporting import markdown_code as code
from evalforge_core.reporting import markdown_sentence as sentence


def render(comparison: SideBySide) -> str:
    texts = (join_blocks(_format_blocks(comparison, limit)) + "\n" for limit in (50, 20, 8, 3))
    return next(text for text in texts if len(text.encode()) <= MAX_BYTES)


def _format_blocks(comparison: SideBySide, limit: int) -> Iterator[str]:
    """Yield the blocks of the document, with `limit` items or fewer in each list."""
    table = build_table(comparison, limit)
    yield "## EvalForge comparison"
    yield sentence(comparison.answer)
    yield from (f"> **Warning:** {sentence(text)}" for text in comparison.warnings[:limit])
    yield format_omitted(len(comparison.warnings) - limit, "warning")
    rows = [
        [code(name), *(f"**{cell}**" if cell.standing == "best" else str(cell) for cell in cells)]
        for name, cells in table.rows[:limit]
    ]
    yield format_table(["Run", *(code(title) for title, _ in table.columns)], rows)
    yield format_omitted(len(table.names) - limit, "run")
    yield format_omitted(len(comparison.scores) - limit, "score")
    yield " ".join(map(sentence, comparison.remarks))
    cases, order = comparison.differing_cases[:limit], table.order[:limit]
    rows = [[code(c.label), code(c.metric), *(c.results[run] for run in order)] for c in cases]
    yield format_collapsed(
        f"They differ on {view.counted(comparison.differing_count, 'case')}",
        format_table(["Case", "Score", *map(code, table.names[:limit])], rows),
        format_omitted(comparison.differing_count - len(cases), "case"),
    )
    digests = {run.source: run.sha256 for run in comparison.runs[:limit]}
    rows = [[code(source), code(digest)] for source, digest in digests.items()]
    rows.append(["Digest format", code(comparison.digest_format)])
    yield format_collapsed("Evidence", format_table(["Run", "SHA-256"], rows))
