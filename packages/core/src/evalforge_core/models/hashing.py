"""Short hashes of cases and scoring configurations. They are part of the stored format."""

from collections.abc import Iterable
from hashlib import sha256
from typing import Any

import msgspec

_LENGTH = 16
_encode = msgspec.json.Encoder(order="sorted").encode


def fingerprint(value: Any, length: int = _LENGTH) -> str:
    """Hash the JSON `value`, ignoring key order."""
    return sha256(_encode(value)).hexdigest()[:length]


def hash_values(values: Iterable[Any]) -> list[str | None]:
    """Return the `fingerprint` of each value, and None for None, without the call overhead."""
    return [
        None if text == b"null" else sha256(text).hexdigest()[:_LENGTH]
        for text in map(_encode, values)
    ]
