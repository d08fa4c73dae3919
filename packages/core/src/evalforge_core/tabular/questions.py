"""Profiles a table: what is uncertain in its mapping, and how it compares with another run."""

import re
from collections import Counter
from collections.abc import Collection, Iterator

from evalforge_core.exports.score_array import filter_scores
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.table_mapping import (
    LAST_ROWS,
    Choice,
    Question,
    TableMapping,
    TableProfile,
)
from evalforge_core.redaction import redact_names
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.cells import parse_cell, parse_word
from evalforge_core.tabular.scan import TableScan
from evalforge_core.tabular.score_columns import MAX_VERDICT_WORDS
from evalforge_core.text import loose, quote, quote_all, to_text

_SYSTEMS_QUESTION = "The rows may hold the means of systems."
_MAX_SYSTEMS = 12
_MEAN_WORDS = names.build_word_set("accuracy hit pass success correct")
_STATUS_COLORS = names.build_word_set("green amber red")
_SHORT_PHRASE = re.compile(r"[^\W\d_]{1,16}([ _-][^\W\d_]{1,16}){0,2}")


def build_profile(scan: TableScan, mapping: TableMapping) -> TableProfile:
    used = {*mapping.key, *mapping.input, *mapping.variant, *mapping.judge, *mapping.error}
    used |= {*mapping.scores, *mapping.measures, *mapping.ignore}
    counts = {n: c for n in scan.header if n not in used and (c := _count_verdicts(scan, n))}
    questions = [
        _ask_about_verdicts(name, words, scan.export.option("words"))
        for name, words in counts.items()
        if _suggests_verdicts(name, words) and not _is_class_label(scan, name, words)
    ]
    questions += _ask_about_directions(scan, mapping)
    if not (mapping.run or scan.export.option("run")) and _spans_several_days(scan):
        choices = [
            Choice("it is a log of runs", [Flag.ADAPTER_OPTION, f"run={LAST_ROWS}"]),
            Choice("they are repeats", [Flag.ADAPTER_OPTION, "run=none"]),
        ]
        questions.append(Question("The same cases recur on several dates.", choices, True))
    samples = {
        name: frozenset(map(to_text, cells))
        for name, cells in scan.sample.items()
        if name not in (*mapping.scores, *mapping.measures) and type(cells[0]) in (str, int)
    }
    unique = {n: values for n, values in samples.items() if len(values) == len(scan.sample[n]) > 1}
    options = scan.export.options
    is_key_given = options.mapping or options.id_column or scan.table.layout.is_key_given
    for name in () if is_key_given or mapping.input or mapping.variant else mapping.key:
        if len(unique.get(name, ())) == len(scan.rows) and not standard.is_case_id_name(name):
            questions[:0] = _ask_about_key(scan, mapping, name)
    if questions and questions[0].text == _SYSTEMS_QUESTION:  # Its answer renames the metrics.
        questions[1:] = [question for question in questions if question.is_blocking]
    return TableProfile(mapping, questions, unique, counts, scan.values.stamp_ranges)


def _ask_about_key(scan: TableScan, mapping: TableMapping, name: str) -> Iterator[Question]:
    """Ask if `name`, a key column that is unique by itself, may name repeats or systems."""
    keep = Choice("they are cases", [Flag.ID_COLUMN, name])
    others = [other for other in mapping.key if other != name]
    if len(others) == 1 and standard.is_case_id_name(others[0]):
        merge = Choice("they are repeats", [Flag.ID_COLUMN, *others])
        yield Question(f"Rows with one {quote(*others)} differ in {quote(name)}.", [keep, merge])
    elif not others and len(scan.rows) <= _MAX_SYSTEMS and _has_mean_column(scan, mapping):
        split = Choice("they are systems", [Flag.ADAPTER_OPTION, f"variant={name}"])
        yield Question(_SYSTEMS_QUESTION, [split, keep])


def _has_mean_column(scan: TableScan, mapping: TableMapping) -> bool:
    """Return whether a score that is 0 or 1 for a single case has a fractional value."""
    return any(
        0 < score < 1
        for name in mapping.scores
        if (column := scan.columns.get(name)) and _MEAN_WORDS.intersection(names.split_words(name))
        for score in filter_scores(column.cells)
    )


def _spans_several_days(scan: TableScan) -> bool:
    ranges = scan.values.stamp_ranges.values()
    if not any(
        standard.ISO_DATE.match(first) and first[:10] != last[:10] for first, last in ranges
    ):
        return False
    rows = scan.rows
    cases = set(zip(rows.ids, rows.recheck_ids, rows.variants or rows.ids, strict=True))
    return any(rows.ids) and 2 * len(cases) <= len(rows)


def _count_verdicts(scan: TableScan, name: str) -> dict[str, int]:
    """Return the word counts of `name` if it has few short words, as verdicts are."""
    if name not in scan.values.distinct or not scan.columns.get(name):
        return {}
    words = {word.lower() for word in scan.values.list_words(name)}
    texts = {word for word in words if parse_cell(word).kind == "text"}
    if not (0 < len(texts) <= MAX_VERDICT_WORDS and all(map(_SHORT_PHRASE.fullmatch, texts))):
        return {}
    is_setting = standard.is_system_column(name) or not names.parse_metric_name(name).is_quality
    if is_setting and not _suggests_verdicts(name, words):
        return {}
    return dict(Counter(filter(None, map(str.lower, scan.values.get_texts(name)))))


def _suggests_verdicts(name: str, words: Collection[str]) -> bool:
    has_verdict = any(parse_cell(word).kind == "verdict" for word in words)
    return has_verdict or set(words) <= _STATUS_COLORS or standard.is_verdict_label_name(name)


def _is_class_label(scan: TableScan, name: str, counts: dict[str, int]) -> bool:
    """Return whether an output column has the words of `name`, as a classifier's prediction has."""
    return loose(name) == "label" and any(
        other != name and 2 * sum(str(cell).lower() in counts for cell in cells) > len(cells)
        for other, cells in scan.sample.items()
    )


def _ask_about_verdicts(name: str, counts: dict[str, int], known_words: str | None) -> Question:
    words = [word for word in counts if parse_cell(word).kind == "text"]
    words.sort(key=lambda word: (-_estimate_score(word), -counts[word], word))
    # Distinct values between a pass and a fail, so that any change of word moves the score.
    has_scores = len(words) < len(counts)
    step = 1 / max(1, len(words) + (1 if has_scores else -1))
    scores = [f"{word}:{round(1 - step * n, 2):g}" for n, word in enumerate(words, has_scores)]
    option = "words=" + ",".join(filter(None, [known_words, *scores]))
    choices = [
        Choice("it is a score, with these values", [Flag.ADAPTER_OPTION, option]),
        Choice("it is no score", [Flag.ADAPTER_OPTION, f"ignore={name}"]),
    ]
    return Question(f"{quote(name)} may hold verdicts: {quote_all(words)}.", choices, True)


def _estimate_score(word: str) -> float:
    if word in _STATUS_COLORS:
        return {"green": 1, "red": 0}.get(word, 0.5)
    if parsed := parse_word(word):
        return parsed.score or 0
    direction = "lower" if names.suggests_harm(word) else names.parse_metric_name(word).direction
    return {"higher": 1, "neutral": 0.5, "lower": 0}[direction]


def _ask_about_directions(scan: TableScan, mapping: TableMapping) -> Iterator[Question]:
    options, prefixes = scan.export.options, [""]
    if mapping.aggregates and len(scan.rows) > 1:  # Each row has its own metric for a column.
        prefixes = [f"{name}." for name in redact_names(scan.rows.variants).values()]
    settled = set(map(loose, (*options.higher, *options.lower)))
    for name, direction in mapping.scores.items():
        metrics = [prefix + name for prefix in prefixes if loose(prefix + name) not in settled]
        if direction != "neutral" or not metrics:
            continue
        choices = [
            Choice(f"{way} is better", [part for metric in metrics for part in (flag, metric)])
            for way, flag in (("higher", Flag.HIGHER), ("lower", Flag.LOWER))
        ]
        ordered = choices[::-1] if names.suggests_lower(name) else choices
        ignore = Choice("it is no score", [Flag.ADAPTER_OPTION, f"ignore={name}"])
        yield Question(f"The direction of {quote(name)} is unknown.", [*ordered, ignore])
