"""BLEU with sacreBLEU's defaults. A sample logs the two texts and no score."""

import math
import re
from collections import Counter
from collections.abc import Hashable, Sequence
from functools import reduce
from itertools import chain
from operator import or_

_MARKUP = (
    *(("<skipped>", ""), ("-\n", ""), ("\n", " ")),
    *(("&quot;", '"'), ("&amp;", "&"), ("&lt;", "<"), ("&gt;", ">")),
)
# The tokenisation of mteval-v13a: punctuation is a separate token, except inside numbers.
_SYMBOL = re.compile(r"([!-&(-+/:-@\[-`{-~])")
_SPLITS = (
    (re.compile(r"([^0-9])([.,])"), lambda match: f"{match[1]} {match[2]} "),
    (re.compile(r"([.,])([^0-9])"), lambda match: f" {match[1]} {match[2]}"),
    (re.compile(r"([0-9])-"), lambda match: f"{match[1]} - "),
)


def compute_statistics(output: str, references: Sequence[str]) -> list[int]:
    """Return the closest reference's length, then the n-gram and match counts of each order.

    The statistics of a corpus are the elementwise sum of those of its sentences."""
    tokens, expected = _split_tokens(output), list(map(_split_tokens, references))
    statistics = [min(map(len, expected), key=lambda length: (abs(length - len(tokens)), length))]
    for ngrams, *reference_ngrams in zip(*map(_list_ngrams, (tokens, *expected)), strict=True):
        statistics += [len(ngrams), _count_matches(ngrams, reference_ngrams)]
    return statistics


def compute_score(statistics: Sequence[int], *, is_sentence: bool = False) -> float:
    """Return BLEU from 0 to 100. With `is_sentence`, skip the orders that have no n-grams."""
    expected_length, totals, matches = statistics[0], statistics[1::2], statistics[2::2]
    if not any(matches) or not (is_sentence or all(totals)):
        return 0.0
    log_precisions, smoothing = [], 1
    for total, matched in zip(totals, matches, strict=True):
        if total:
            smoothing *= 1 if matched else 2
            log_precisions.append(math.log((matched or 1 / smoothing) / total))
    brevity = min(0.0, 1 - expected_length / totals[0])
    return 100 * math.exp(brevity + sum(log_precisions) / len(log_precisions))


def _split_tokens(text: str) -> list[str]:
    text = text.rstrip()
    for markup, replacement in _MARKUP:
        text = text.replace(markup, replacement)
    text = " ".join(_SYMBOL.split(f" {text} "))
    for pattern, add_spaces in _SPLITS:
        text = pattern.sub(add_spaces, text)
    return text.split()


def _list_ngrams(tokens: list[str]) -> list[Sequence[Hashable]]:
    """Return the n-grams of `tokens` for each order from 1 to 4."""
    shifted = [tokens, tokens[1:], tokens[2:], tokens[3:]]
    return [tokens, *(list(zip(*shifted[:order], strict=False)) for order in (2, 3, 4))]


def _count_matches(ngrams: Sequence[Hashable], references: list[Sequence[Hashable]]) -> int:
    """Count the matching `ngrams`, clipping each to its highest count in one reference."""
    distinct = set(ngrams)
    if len(distinct) == len(ngrams):  # The common case, and much faster than Counter.
        return len(distinct.intersection(chain(*references)))
    return (Counter(ngrams) & reduce(or_, map(Counter, references))).total()
