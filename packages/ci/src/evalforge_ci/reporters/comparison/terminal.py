"""A comparison as plain text."""

from collections.abc import Iterator

from evalforge_ci.reporters.comparison.table import Table, build_table
from evalforge_ci.reporters.terminal import WIDTH, indent_lines, truncate_middle
from evalforge_core import SideBySide
from evalforge_core import reporting as view

_MAX_SCORES, _MAX_CASES, _MAX_WARNINGS = 8, 5, 6
_MAX_NAME_LENGTH, _MAX_LABEL_LENGTH = 44, 56


def render(comparison: SideBySide) -> str:
    return "".join(f"{view.plain(line)}\n" for line in _format_lines(comparison))


def _format_lines(comparison: SideBySide) -> Iterator[str]:
    yield view.plain_sentence(f"Result: {comparison.answer}")
    for block in _split_table(build_table(comparison, _MAX_SCORES)):
        yield from ["", *indent_lines(block)]
    cases, total = comparison.differing_cases[:_MAX_CASES], comparison.differing_count
    if cases:
        yield from ["", f"They differ on {view.counted(total, 'case')}:"]
        labels = [truncate_middle(case.label, _MAX_LABEL_LENGTH) for case in cases]
        descriptions = [view.plain_sentence(f" {case.story}")[1:] for case in cases]
        yield from indent_lines(_align_columns([labels, descriptions]))
    footer = [f"Warning: {warning}" for warning in comparison.warnings[:_MAX_WARNINGS]]
    footer += comparison.remarks
    omitted = {
        "more score": len(comparison.scores) - _MAX_SCORES,
        "more case": total - len(cases),
        "more warning": len(comparison.warnings) - _MAX_WARNINGS,
    }
    if counts := [view.counted(count, noun) for noun, count in omitted.items() if count > 0]:
        footer.append(f"Not shown: {', '.join(counts)}. The --html page has more, and a plot.")
    yield from [""] * bool(footer)
    yield from map(view.plain_sentence, footer)


def _split_table(table: Table) -> list[list[str]]:
    """Return `table` as one block, transposed if only that fits, or else split by columns."""
    names = ["", *(truncate_middle(name, _MAX_NAME_LENGTH) for name in table.names)]
    if len(set(names)) < len(names):
        names = ["", *table.names]
    columns = [[truncate_middle(t, _MAX_NAME_LENGTH), *map(str, c)] for t, c in table.columns]
    groups = [[names]]
    for column in columns:
        if len(groups[-1]) > 1 and not _is_within_width(_align_columns([*groups[-1], column])):
            groups.append([names])
        groups[-1].append(column)
    if len(groups) > 1 and _is_within_width(transposed := view.aligned([names, *columns])):
        return [transposed]
    return list(map(_align_columns, groups)) if columns else []


def _align_columns(columns: list[list[str]]) -> list[str]:
    return view.aligned(list(zip(*columns, strict=True)))


def _is_within_width(lines: list[str]) -> bool:
    return max(map(len, lines)) <= WIDTH - 2
