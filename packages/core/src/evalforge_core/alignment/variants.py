"""Pairs the variants of two runs: their providers, prompts or models."""

import re
from collections import Counter
from typing import Literal, NamedTuple

from evalforge_core.models.cases import Cases


class VariantPair(NamedTuple):
    """A name is None if that run lacks the variant, and empty if its only one has no name."""

    candidate: str | None
    baseline: str | None
    by: Literal["name", "part", "order", "ambiguous"] = "name"


def get_variant_names(cases: Cases | None) -> list[str]:
    return (cases.variants or [""]) if cases else []


def pair_variants(candidate: list[str], baseline: list[str]) -> list[VariantPair]:
    """Pair by name, then by provider or prompt, and by order only if one is left on each side."""
    stems = [Counter(map(_strip_number, names)) for names in (candidate, baseline)]
    # Variants of one name are numbered by order, which means nothing once their count changes.
    named = [
        n
        for n in candidate
        if n in baseline and stems[0][_strip_number(n)] == stems[1][_strip_number(n)]
    ]
    pairs = [VariantPair(name, name) for name in named]
    new, removed = (
        [name for name in names if name not in named] for names in (candidate, baseline)
    )
    similar = [(name, old) for name in new for old in removed if _has_common_part(name, old)]
    uses = [Counter(names) for names in zip(*similar, strict=True)]
    for name, old in similar:
        if uses[0][name] == uses[1][old] == 1:
            pairs.append(VariantPair(name, old, "part"))
            new.remove(name)
            removed.remove(old)
    if len(new) == len(removed) == 1:
        return [*pairs, VariantPair(new[0], removed[0], "order")]
    by: Literal["name", "ambiguous"] = "ambiguous" if new and removed else "name"
    pairs += [VariantPair(name, None, by) for name in new]
    return pairs + [VariantPair(None, name, by) for name in removed]


def _strip_number(name: str) -> str:
    return re.sub(r" \(\d+\)$", "", name)


def _has_common_part(first: str, second: str) -> bool:
    """Return whether two `provider / prompt` names have the same provider or prompt."""
    parts = _strip_number(first).split(" / "), _strip_number(second).split(" / ")
    return parts[0][0] == parts[1][0] or parts[0][-1] == parts[1][-1]
