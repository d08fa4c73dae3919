"""Which fields become default slices."""

import random

import pytest

from evalforge_core import ConvertOptions, convert, load_run
from support import EXPORTS
from support.scripted import write_script


def make_rows(key, values, count=12):
    return [{"case": n, "fields": {key: values[n % len(values)]}} for n in range(count)]


@pytest.mark.parametrize("key", ["topic", "Topic", "TOPIC"])
def test_default_slices_with_conventional_key_are_stored(key, scripted):
    assert set(scripted(make_rows(key, ["a", "b"])).cases.slices["topic"]) == {"a", "b"}


@pytest.mark.parametrize(
    "values",
    [
        ["only"],
        list("abcde"),
        ["a", "how do I get my money back"],
        ["a", "x" * 41],
        ["a", "me@example.org"],
        ["a", "sk-SECRET-123456789"],
        ["a", {"nested": 1}],
    ],
)
def test_default_slices_without_group_names_are_not_stored(values, scripted):
    assert scripted(make_rows("topic", values)).cases.slices == {}


def test_default_slices_with_repeated_inputs_are_not_stored(scripted):
    assert scripted(make_rows("topic", list("abcd"), 4) * 5).cases.slices == {}


@pytest.mark.parametrize(
    ("last_topic", "is_slice"), [("b", True), ("a sentence that is too long", False)]
)
def test_default_slices_with_reordered_rows_are_equal(last_topic, is_slice, scripted):
    results = [
        *make_rows("tier", ["x"], 600),
        *({"case": c, "fields": {"topic": c}} for c in ("a", last_topic)),
    ]
    shuffled = random.Random(1).sample(results, len(results))
    first, *others = (scripted(order) for order in (results, results[::-1], shuffled))
    assert bool(first.cases.slices) is is_slice
    assert all(other.cases.slices == first.cases.slices for other in others)


def test_default_slices_with_adapter_keys_exclude_secrets(scripted):
    for key, stored in (("suite", ["suite"]), ("apiKey", [])):
        assert list(scripted(make_rows(key, ["a", "b"]), slice_keys=[key]).cases.slices) == stored


def test_slices_with_drawn_by_keys_are_always_stored(scripted):
    run = scripted(
        make_rows("plugin", ["pii"], 2), {"default_slices": False}, drawn_by=["plugin", "how"]
    )
    assert run.cases.slices == {"how": [None, None], "plugin": ["pii", "pii"]}
    assert (run.schema_version, run.cases.drawn_by) == ("1.2", ["plugin", "how"])


@pytest.mark.usefixtures("scripted")
@pytest.mark.parametrize(("key", "is_suggested"), [("tier", True), ("db_password", False)])
def test_slice_suggestions_with_secret_key_exclude_it(key, is_suggested, tmp_path):
    path = write_script(tmp_path / "run.json", make_rows(key, ["a", "b"]))
    assert convert(path).slice_suggestions == [key] * is_suggested


def test_slices_with_url_value_redact_credentials(scripted):
    run = scripted(
        make_rows("model", ["https://llm.invalid/?key=SECRET"], 1), {"slice_by": ["model"]}
    )
    assert run.cases.slices == {"model": ["https://llm.invalid/?key=***"]}


@pytest.mark.parametrize("flags", [[], ["--no-default-slices"]])
def test_default_slices_of_artifact_match_its_export(flags, cli):
    export = EXPORTS / "promptfoo/baseline.json"
    assert "Sliced by `tags`, `topic`" in cli("convert", export, "-o", "run.json").err
    options = ConvertOptions(default_slices=not flags)
    assert load_run("run.json", options).digest() == load_run(export, options).digest()
    assert ('"topic"' in cli("convert", export, *flags).out) is not bool(flags)
