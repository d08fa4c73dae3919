"""Tells a reworded case from a removed one, by the labels that a baseline stores."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from difflib import get_close_matches

_MIN_RETAINED_WEIGHT = 0.6
_MIN_WORD_SIMILARITY = 0.8
_MAX_COMPARISONS = 20_000

type _Key = tuple[str, str]
"""A case's variant and id."""


def find_rewordings(
    old_labels: Mapping[_Key, str], removed: Sequence[_Key], added: Mapping[_Key, str]
) -> dict[_Key, list[_Key]]:
    """Map each of `removed` to the `added` cases that keep its numbers and distinctive words."""
    if not (removed and added):
        return {}
    counts = Counter([*_split_words(label) for label in set(old_labels.values())])
    groups = defaultdict(list)
    for key, label in added.items():
        groups[key[0], *re.findall(r"\d+", label)].append((key, _split_words(label)))
    rewordings, claimed, comparison_count = {}, set[_Key](), 0
    for key in removed:
        label = old_labels[key]
        candidates, words = (
            groups.get((key[0], *re.findall(r"\d+", label)), []),
            _split_words(label),
        )
        matches = [new for new, new_words in candidates if new_words == words]
        comparison_count += 0 if matches else len(candidates)
        if not matches and comparison_count <= _MAX_COMPARISONS:
            # A word that many labels share, as in a template, says little.
            weights = {word: 1 / counts[word] for word in words}
            matches = [
                new
                for new, new_words in candidates
                if _sum_retained(weights, new_words) > _MIN_RETAINED_WEIGHT * sum(weights.values())
            ]
        if unclaimed := [new for new in matches if new not in claimed]:
            claimed.add(unclaimed[0])
            rewordings[key] = matches
    return rewordings


def _split_words(label: str) -> set[str]:
    return set(re.findall(r"\w+", label.casefold()))


def _sum_retained(weights: Mapping[str, float], words: set[str]) -> float:
    return sum(
        weight
        for word, weight in weights.items()
        if word in words or get_close_matches(word, words, 1, _MIN_WORD_SIMILARITY)
    )
