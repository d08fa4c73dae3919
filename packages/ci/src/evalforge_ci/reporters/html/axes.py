"""The ticks and scales of charts."""

import math
from collections.abc import Callable


def compute_ticks(low: float, high: float) -> list[float]:
    """Return round values enclosing `low` and `high`, over a range that does not magnify noise."""
    width = max(high - low, 0.2 * max(abs(low), abs(high)), 1e-12) if low or high else 1
    power = 10.0 ** math.floor(math.log10(width / 3))
    step = next(n * power for n in (1, 2, 5, 10) if n * power >= width / 3 * (1 - 1e-9))
    last = math.ceil(high / step - 1e-9)
    first = min(math.floor(low / step + 1e-9), last - 2)
    first = max(first, 0) if low >= 0 else first
    return [n * step for n in range(first, max(last, first + 1) + 1)]


def create_scale(low: float, high: float, start: float, end: float) -> Callable[[float], float]:
    return lambda value: round(start + (end - start) * (value - low) / (high - low), 2)
