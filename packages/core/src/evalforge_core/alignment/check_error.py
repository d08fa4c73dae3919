"""Why the evidence cannot answer a check, as data."""

from typing import Any


class CheckError(Exception):
    """`report/check_errors.py` has a message template for each `kind`, which `facts` fill."""

    def __init__(self, kind: str, **facts: Any) -> None:
        self.kind = kind
        self.facts = facts
