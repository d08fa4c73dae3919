"""Bayesian bisection: locates a fall in a pass rate from noisy results."""

import math
from collections.abc import Collection
from itertools import accumulate

_GOOD_RATES = {0.98: 0.5, 0.9: 0.3, 0.7: 0.15, 0.5: 0.05}
_BAD_RATES = {0.01: 0.75, 0.15: 0.15, 0.4: 0.1}
_MIN_FALL = 0.25


class Bisection:
    """Index 0 is good and the last of `size` is bad. The posterior is over the first bad index."""

    def __init__(self, size: int) -> None:
        self._weights = {
            (good, bad): [0.0] + [good_weight * bad_weight] * (size - 1)
            for good, good_weight in _GOOD_RATES.items()
            for bad, bad_weight in _BAD_RATES.items()
            if good - bad > _MIN_FALL
        }
        self._normalize()

    def add_result(self, index: int, has_passed: bool) -> None:
        for rates, weights in self._weights.items():
            good, bad = (rate if has_passed else 1 - rate for rate in rates)
            weights[:] = [w * (bad if n <= index else good) for n, w in enumerate(weights)]
        self._normalize()

    def find_culprit(self, skipped: Collection[int]) -> tuple[range, float]:
        """Return the likeliest first bad index, with any `skipped` before it, and its mass."""
        groups, start = [], 1
        posterior = list(map(math.fsum, zip(*self._weights.values(), strict=True)))
        for index in range(1, len(posterior)):
            if index not in skipped:
                groups.append((range(start, index + 1), math.fsum(posterior[start : index + 1])))
                start = index + 1
        return max(groups, key=lambda group: group[1])

    def choose_index(self, skipped: Collection[int]) -> int | None:
        """Return the index whose result says most about the first bad one."""
        cumulative = {rates: list(accumulate(w)) for rates, w in self._weights.items()}
        bad_mass = list(map(math.fsum, zip(*cumulative.values(), strict=True)))
        good = math.fsum(rates[0] * sums[-1] for rates, sums in cumulative.items())
        bad = math.fsum(rates[1] * sums[-1] for rates, sums in cumulative.items())

        def compute_information(index: int) -> float:
            mass = bad_mass[index]
            noise = mass * _compute_entropy(bad) + (1 - mass) * _compute_entropy(good)
            return _compute_entropy(mass * bad + (1 - mass) * good) - noise

        indexes = (n for n in range(1, len(bad_mass) - 1) if n not in skipped)
        return max(indexes, key=compute_information, default=None)

    def _normalize(self) -> None:
        total = math.fsum(map(math.fsum, self._weights.values()))
        for weights in self._weights.values():
            weights[:] = [weight / total for weight in weights]


def _compute_entropy(rate: float) -> float:
    return -rate * math.log(rate) - (1 - rate) * math.log(1 - rate)
