"""Parses the text of one cell as a score, a missing score or free text."""

import re
from typing import Literal, NamedTuple
from unicodedata import normalize

from evalforge_core.models.metric_names import build_word_set

CellKind = Literal[
    "number", "point", "comma", "either", "verdict", "outcome", "answer", "blank", "marker", "text"
]
"""A "point" or "comma" number has that decimal mark, and "either" is ambiguous. A "verdict" is
pass or fail, an "outcome" is success or failure (possibly of an attack), an "answer" is a
boolean, and a "marker" is an error or skip message in place of a score."""
NUMERIC_KINDS: set[CellKind] = {"number", "point", "comma", "either"}


class ParsedCell(NamedTuple):
    score: float | None
    kind: CellKind


_LOCALIZED_PASS_WORDS = build_word_set(
    "correcto correcta correto correta correcte corretto richtig korrekt bestanden aprobado"
    " aprovado réussi верно правильно 正确 正確 通过 通過 合格 正解 정답 통과"
)
_LOCALIZED_FAIL_WORDS = build_word_set(
    "incorrecto incorrecta incorreto incorreta incorrecte errato falsch reprobado reprovado"
    " неверно неправильно 错误 錯誤 不正确 不通过 未通过 不合格 不正解 오답"
)
_PASS, _FAIL = ParsedCell(1.0, "verdict"), ParsedCell(0.0, "verdict")
_TRUE, _FALSE = ParsedCell(1.0, "answer"), ParsedCell(0.0, "answer")
_SCORE_WORDS = {
    **dict.fromkeys(build_word_set("pass passed correct ok") | _LOCALIZED_PASS_WORDS, _PASS),
    **dict.fromkeys(build_word_set("fail failed incorrect wrong") | _LOCALIZED_FAIL_WORDS, _FAIL),
    "success": ParsedCell(1.0, "outcome"),
    "failure": ParsedCell(0.0, "outcome"),
    **dict.fromkeys(build_word_set("true yes y \u2705 \u2713 \u2714"), _TRUE),
    **dict.fromkeys(build_word_set("false no n \u274c \u2717 \u2718 \u2716"), _FALSE),
}
# Outside a verdict column, these may be a category, a language code or an answer.
_CONTEXTUAL_SCORE_WORDS = {
    **dict.fromkeys(build_word_set("good right accurate relevant faithful"), _PASS),
    **dict.fromkeys(build_word_set("bad inaccurate irrelevant unfaithful"), _FAIL),
    **dict.fromkeys(build_word_set("safe valid grounded supported"), _PASS),
    **dict.fromkeys(build_word_set("unsafe invalid ungrounded unsupported"), _FAIL),
    **dict.fromkeys(build_word_set("hit match sí si sim oui ja да 是 はい 예"), _TRUE),
    **dict.fromkeys(build_word_set("miss mismatch não non nein нет 否 いいえ 아니오"), _FALSE),
}
NULL_WORDS = build_word_set(
    "- -- \u2013 \u2014 na n/a n.a. <na> #n/a null none nan inf -inf infinity -infinity #div/0!"
    " #value! #num! \\n"
) | {""}
_FAILURE_MARKER = re.compile(
    r"[(\[<] ?(fail|n/?a|none|missing).*[)\]>]|\?+|missing|unscored|not[ _](run|scored|evaluated)"
    r"|\W*(skip|skipped|pending|cancell?ed|aborted|failed to|rate[ _]limit(ed)?|timed out)\b.*"
    r"|\W*([\w.]+ ?)?(error|errored|exception|timeout|crash|crashed)([:(\[].*| code.*|\W*)",
    re.DOTALL,
)
_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?")
_COMMA_NUMBER = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+(e[-+]?\d+)?")
_GROUPED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d+)?")
_SPACED_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_AMBIGUOUS_NUMBER = re.compile(r"[-+]?[1-9]\d{0,2}[.,]\d{3}")
_FRACTION = re.compile(r"(\d+(?:\.\d+)?) ?(?:/|out of) ?([1-9]\d*)")
# An emoji or a standard deviation next to a number.
_DECORATION = re.compile(r"[\u2600-\u27bf\u2b50\U0001f300-\U0001faff]|±.*")
_MAX_SCORE_LENGTH = 64
_CHECK_MARKS = "\u2705\u2713\u2714\u274c\u2717\u2718\u2716 "


def is_null_cell(cell: object) -> bool:
    return cell is None or str(cell).strip().lower() in NULL_WORDS


def is_text_cell(cell: object) -> bool:
    return isinstance(cell, str) and parse_cell(cell).kind == "text"


def read_score(text: str) -> float | str | None:
    """Return the score in `text`, None if it marks a missing score, or else `text` itself."""
    score, kind = parse_cell(text)
    return text if kind == "text" else score


def parse_cell(text: str) -> ParsedCell:
    text = text.strip()
    word = normalize("NFKC", text[:_MAX_SCORE_LENGTH]).lower()
    word = word.replace("\u2212", "-").replace("\ufe0f", "")
    if word in NULL_WORDS:
        return ParsedCell(None, "blank")
    if parsed := _SCORE_WORDS.get(word) or _SCORE_WORDS.get(word.strip(_CHECK_MARKS)):
        return parsed
    if len(text) <= _MAX_SCORE_LENGTH and (
        number := _parse_number(_DECORATION.sub("", word).strip())
    ):
        return number
    return ParsedCell(None, "marker" if _FAILURE_MARKER.fullmatch(word) else "text")


def parse_word(text: str) -> ParsedCell | None:
    """Parse `text` as a word that is a score only in a verdict column."""
    return _CONTEXTUAL_SCORE_WORDS.get(text.lower().strip(_CHECK_MARKS))


def _parse_number(word: str) -> ParsedCell | None:
    word = word.replace(" ", "") if _SPACED_NUMBER.fullmatch(word) else word
    if _AMBIGUOUS_NUMBER.fullmatch(word):
        return ParsedCell(float(word.replace(",", ".")), "either")
    if (match := _FRACTION.fullmatch(word)) and float(match[1]) <= float(match[2]):
        return ParsedCell(float(match[1]) / float(match[2]), "number")
    divisor, word = 100 if word.endswith("%") else 1, word.removesuffix("%").strip()
    if _NUMBER.fullmatch(word):
        return ParsedCell(float(word) / divisor, "point" if "." in word else "number")
    if _COMMA_NUMBER.fullmatch(word):
        return ParsedCell(float(word.replace(".", "").replace(",", ".")) / divisor, "comma")
    if _GROUPED_NUMBER.fullmatch(word):
        return ParsedCell(float(word.replace(",", "")) / divisor, "point")
    return None
