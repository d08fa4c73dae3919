"""A scripted app and judge. Files named `broken-N`, `flake-N` and `timeout-N` control case N."""

import re
from pathlib import Path

QUESTIONS = {f"order-{n}": f"Where is order {n}?" for n in range(30)}


def app(question):
    number = re.search(r"\d+", question)[0]
    with Path("calls").open("a") as calls:
        calls.write(f"{number}\n")
    return f"Order {number} is {'lost' if Path(f'broken-{number}').exists() else 'shipped'}."


def is_correct(text):
    """Return the judge's verdict on `text`. Each flake or timeout occurs once."""
    number, state = re.search(r"Order (\d+) is (\w+)", text).groups()
    if pop_event(f"timeout-{number}"):
        raise RuntimeError("scripted timeout")
    return not pop_event(f"flake-{number}") and state == "shipped"


def pop_event(name):
    if exists := Path(name).exists():
        Path(name).unlink()
    return exists
