"""Parses a column as scores, and decides whether it is a metric and with which spec."""

import re
import shlex
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from types import NoneType
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.result import MetricSpec
from evalforge_core.exports.score_array import MISSING, fill_array, filter_scores, pack_scores
from evalforge_core.exports.slices import CONVENTIONAL_KEYS
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.cases import NOT_APPLICABLE
from evalforge_core.tabular.cells import NUMERIC_KINDS, CellKind, ParsedCell, parse_cell, parse_word
from evalforge_core.tabular.columns import Batch
from evalforge_core.tabular.vocabulary import SYSTEM_WORDS, column_use, metric_spec
from evalforge_core.text import loose, quote, shorten

CellParser = Callable[[str], ParsedCell]

_NUMERIC_CHARACTERS = re.compile(r"[\n0-9.eE+-]*")
_THREE_DECIMALS = re.compile(r"\.(?<!\b0\.)\d{3}$", re.MULTILINE)
MAX_VERDICT_WORDS = 6
_OUTCOME_WORDS = names.build_word_set("result outcome hit match")
_MAX_TEXT_CELLS = 2000
_SCALARS = (str, float, int, NoneType)
_NUMERIC = {float, int, bool, NoneType}
_DECIMAL_MARKS: dict[CellKind, str] = {"point": ".", "comma": ","}
_WITH_UNIT = re.compile(r"[$€£]?\s?[\d.,]+\s?[A-Za-z$€£]*")
_PHRASE = re.compile(r"[^\[{./\u2026]+")
# Longer text may be an error message that contains an API key.
_SAFE_TO_SHOW = re.compile(r"[^\W\d_]{1,12}(_[^\W\d_]{1,12})?|\W?[\d.,]{1,8} ?[a-z]{0,3}")
_GROUPING_WORDS = SYSTEM_WORDS | {*CONVENTIONAL_KEYS, "type", "kind", "class", "choice", "context"}
_ANSWER_PREFIXES = names.build_word_set(
    "model llm predicted generated final actual extracted parsed correct true ground"
)
_RUN_METADATA = re.compile(r"(.+_)?(timestamp|date|at|seed|epoch|repeat|trial|attempt)")
_MEASURE = MetricSpec(role="measure", range=None)


def build_cell_parser(words: str | None, unwrap: Callable[[str], str]) -> CellParser:
    """Return a cell parser that also accepts `words`, such as "partial:0.5,good:1"."""
    custom_words = {}
    for entry in words.split(",") if words else ():
        word, _, value = entry.replace("=", ":").rpartition(":")
        score, kind = parse_cell(value)
        if not word.strip() or kind == "text":
            cause = f"the option `words` contains {quote(entry)}, which is not a word and a number"
            fix = f"write it as `{Flag.ADAPTER_OPTION} words=partial:0.5,good:1`"
            raise InputError(cause, fix=fix)
        custom_words[word.strip().lower()] = ParsedCell(score, "answer")
    return lambda text: custom_words.get(text.strip().lower()) or parse_cell(unwrap(text.strip()))


def _to_scalar(cell: Any) -> Any:
    """Return the score in a cell such as {"score": 1}, or the type name of another container."""
    inner = cell.get("score", cell) if isinstance(cell, dict) else cell
    return inner if isinstance(inner, _SCALARS) else type(cell).__name__


class ScoreColumn:
    """Accumulates a column that may contain scores."""

    def __init__(self, name: str, parse: CellParser, *, allow_not_applicable: bool) -> None:
        self.name = name
        self.cells = fill_array(MISSING)
        self.cell_kinds: set[CellKind] = set()
        self.text_count = 0
        self.text_locations: dict[str, str] = {}
        """The location of each of the first few distinct texts."""
        self._ambiguous: list[tuple[int, str, str]] = []
        self._failed_rows: list[int] = []
        self._has_passes = False
        self._parse = parse
        is_outcome = not _OUTCOME_WORDS.isdisjoint(names.split_words(name)[-1:])
        self._is_verdict_column = is_outcome or names.is_verdict_name(name)
        self._allow_not_applicable = allow_not_applicable

    @property
    def score_count(self) -> int:
        return len(filter_scores(self.cells))

    @property
    def has_labels(self) -> bool:
        """Whether it contains pass and fail, true and false, or the like."""
        return not self.cell_kinds.isdisjoint(("verdict", "outcome", "answer"))

    @property
    def decimal_marks(self) -> set[str]:
        return {mark for kind, mark in _DECIMAL_MARKS.items() if kind in self.cell_kinds}

    def pad(self, row_count: int, fill_value: float) -> None:
        self.cells += fill_array(fill_value, row_count - len(self.cells))

    def add_cells(self, cells: Sequence[Any], batch: Batch) -> None:
        if self.text_count > _MAX_TEXT_CELLS and self.cell_kinds <= {"text", "blank", "marker"}:
            return  # The column is free text.
        types = set(map(type, cells))
        if bool in types:
            self.cell_kinds.add("answer")
        if float in types or int in types:
            self.cell_kinds.add("number")
        if types <= _NUMERIC:
            self.cells += pack_scores(cells)
        elif types == {str} and (numbers := self._parse_floats(cells)):
            self.cells += pack_scores(numbers)
        else:
            self._add_mixed(cells, batch, are_texts=types == {str})

    def resolve_ambiguous_cells(self, decimal_marks: set[str]) -> None:
        """Reparse `1,234` and `1.234` by the column's decimal mark, or else `decimal_marks`."""
        marks = self.decimal_marks or decimal_marks
        for row, text, location in self._ambiguous:
            if "." in text and "," not in marks:
                continue
            if len(marks) != 1:
                raise InputError(
                    f"{quote(text)} may contain a decimal mark or a thousands separator",
                    place=f"{location}, column {quote(self.name)}",
                    fix="save the numbers with decimal points and no thousands separators",
                )
            [mark] = marks
            self.cells[row] = float(re.sub(rf"[^-\d{mark}]", "", text).replace(",", "."))
        # Among numbers and without any pass, "failed" means that the judge failed.
        if self._failed_rows and self.cell_kinds & NUMERIC_KINDS and not self._has_passes:
            self.cell_kinds.discard("verdict")
            for row in self._failed_rows:
                self.cells[row] = MISSING

    def _add_mixed(self, cells: Sequence[Any], batch: Batch, *, are_texts: bool) -> None:
        """Parse each distinct value of `cells` once: label columns have low cardinality."""
        keys = cells if are_texts else list(map(_to_scalar, cells))
        scores: dict[Any, Any] = {}
        for key, count in Counter(keys).items():
            if type(key) is not str or (self._allow_not_applicable and key == NOT_APPLICABLE):
                scores[key] = key
                continue
            scores[key], kind = self._parse(key)
            if kind == "text" and self._is_verdict_column:
                scores[key], kind = parse_word(key) or (None, kind)
            self.cell_kinds.add(kind)
            self._has_passes |= kind == "verdict" and scores[key] == 1
            if kind == "text":
                self.text_count += count
                if len(self.text_locations) <= MAX_VERDICT_WORDS:
                    location = batch.format_location(keys.index(key))
                    self.text_locations.setdefault(shorten(key.strip(), 24), location)
            elif kind == "either" or (kind == "verdict" and key.strip().lower() == "failed"):
                for index in (index for index, other in enumerate(keys) if other == key):
                    row = len(self.cells) + index
                    if kind == "either":
                        self._ambiguous.append((row, key.strip(), batch.format_location(index)))
                    else:
                        self._failed_rows.append(row)
        self.cells += pack_scores(list(map(scores.__getitem__, keys)))

    def _parse_floats(self, cells: Sequence[str]) -> list[float | None] | None:
        """Return `cells` as floats, or None unless all are unambiguous numbers or blank."""
        joined = "\n".join(cells)
        if not _NUMERIC_CHARACTERS.fullmatch(joined) or _THREE_DECIMALS.search(joined):
            return None
        try:
            numbers = [float(cell) if cell else None for cell in cells]
        except ValueError:
            return None
        self.cell_kinds.add("point" if "." in joined else "number" if any(cells) else "blank")
        return numbers


def is_metric(column: ScoreColumn, declared_spec: MetricSpec | None, *, is_requested: bool) -> bool:
    """Return whether `column` is a metric. Raise if it should contain scores but has text."""
    name = column.name
    if not (is_requested or declared_spec):
        if column.text_locations.keys() & {"list", "dict"} and not column.score_count:
            return False  # `_to_scalar` names the containers, which are details.
        if _RUN_METADATA.fullmatch(loose(name)) and names.parse_metric_name(name).kind == "stamp":
            return column.has_labels and not column.text_count
        if _is_text_name(column.name):
            return column.score_count > 0 and not column.text_count
        if "marker" in column.cell_kinds and not column.score_count:
            return names.is_score_name(column.name) and not column.text_count
    if column.text_count and (is_requested or _should_contain_scores(column, declared_spec)):
        raise build_text_error(column)
    return not column.text_count


def infer_metric_spec(
    column: ScoreColumn, declared_spec: MetricSpec | None, is_explicit: bool, is_attack_suite: bool
) -> MetricSpec:
    """Return the spec of `column`. `is_explicit` (an option names it) makes a count a score."""
    name = column.name
    spec = declared_spec or metric_spec(name, is_attack_suite=is_attack_suite)
    if spec.role == "measure":
        kind = names.parse_metric_name(name).kind
        is_judged = column.has_labels and kind != "setting" and "cache" not in name.lower()
        is_fraction = names.can_be_fraction(name) and _is_in_unit_interval(column)
        is_promoted = is_explicit and kind != "measure"
        is_promoted |= not declared_spec and names.is_defect_count(name)
        if not (is_judged or is_fraction or is_promoted or _is_row_aggregate(name)):
            return spec
        spec = MetricSpec()
    elif declared_spec:
        return declared_spec
    elif not is_explicit and _has_numeric_answers(column):
        return _MEASURE
    if column.cell_kinds & {"verdict", "outcome"} and spec.direction != "higher":
        is_harmful_outcome = "outcome" in column.cell_kinds and names.suggests_harm(name)
        return replace(
            spec, direction="neutral" if is_attack_suite or is_harmful_outcome else "higher"
        )
    return spec


def _is_text_name(name: str) -> bool:
    last = names.split_words(name)[-1:]
    return column_use(name) is not None or last == ("text",) or not _GROUPING_WORDS.isdisjoint(last)


def _has_numeric_answers(column: ScoreColumn) -> bool:
    """Return whether the numbers are answers instead of scores, as in `predicted_answer`."""
    is_answer = column_use(column.name) in ("output", "expected")
    has_prefix = is_answer and names.split_words(column.name)[0] in _ANSWER_PREFIXES
    return has_prefix and not _is_in_unit_interval(column)


def _is_row_aggregate(name: str) -> bool:
    """Return whether `name` aggregates other scores of its row, as `total` and `max_f1` do."""
    parts = names.split_words(name)
    is_extreme = parts[:1] in (("min",), ("max",)) and names.is_score_name(parts[-1])
    return (
        parts[-1:] == ("total",) and names.parse_metric_name(name).kind != "measure"
    ) or is_extreme


def _is_in_unit_interval(column: ScoreColumn) -> bool:
    scores = filter_scores(column.cells)
    return bool(scores) and min(scores) >= 0 and 0 < max(scores) <= 1


def _should_contain_scores(column: ScoreColumn, declared_spec: MetricSpec | None) -> bool:
    if declared_spec and declared_spec.role == "score":
        return True
    if not (declared_spec or names.parse_metric_name(column.name).is_quality):
        return False
    texts, has_score_name = column.text_locations, names.is_score_name(column.name)
    are_phrases = all(len(text.split()) < 4 and _PHRASE.fullmatch(text) for text in texts)
    if names.is_verdict_name(column.name) and are_phrases and len(texts) <= MAX_VERDICT_WORDS:
        return True
    if not declared_spec and all(len(text) == 1 and text.isalpha() for text in texts):
        return has_score_name and bool(column.score_count)  # Y may be a multiple-choice answer.
    if score_count := column.score_count:
        return bool(declared_spec) or score_count >= column.text_count or len(texts) < 4
    return bool(declared_spec or has_score_name) and all(map(_WITH_UNIT.fullmatch, texts))


def build_text_error(column: ScoreColumn) -> InputError:
    text, location = next(iter(column.text_locations.items()))
    description, fix = "text that is no score", "leave the cell blank if its score is missing"
    if _SAFE_TO_SHOW.fullmatch(text):
        description = f"the text {quote(text)}"
    if _SAFE_TO_SHOW.fullmatch(text) and text[0].isalpha():
        safe = (word.lower() for word in column.text_locations if _SAFE_TO_SHOW.fullmatch(word))
        fix = f"{format_words_advice(safe)}, or {fix}"
    return InputError(
        f"the score column holds {description}",
        place=f"{location}, column {quote(column.name)}",
        fix=f"{fix}; if the column contains no scores, name those that do with {Flag.METRIC}",
    )


def format_words_advice(words: Iterable[str]) -> str:
    """Return a `words` option with placeholders: a guessed score could hide a regression."""
    option = shlex.quote("words=" + ",".join(f"{word}:SCORE" for word in dict.fromkeys(words)))
    return f"pass `{Flag.ADAPTER_OPTION} {option}` with a number for each SCORE"
