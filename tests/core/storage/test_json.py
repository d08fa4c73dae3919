"""Encodings, syntax errors and non-standard values in JSON inputs."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalforge_core import ConvertOptions, InputError, load_run
from evalforge_core.kit import decode
from support import EXPORTS, ROOT

FILES = [
    EXPORTS / "promptfoo/unicode.json",
    EXPORTS / "promptfoo/baseline.jsonl",
    EXPORTS / "ragas/candidate_judge_failures.to_dict.json",
    EXPORTS / "ragas/baseline.lines.jsonl",
    EXPORTS / "ragas/baseline.columns.json",
    EXPORTS / "deepeval/v3.8.1_baseline.testrun",
    EXPORTS / "inspect/baseline.json",
    EXPORTS / "pydantic-evals/baseline.json",
    ROOT / "examples/strict-comparison/baseline.json",
]
parametrize_files = pytest.mark.parametrize(
    "path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}"
)


@parametrize_files
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_load_run_with_other_encoding_and_crlf_gives_same_run(path, encoding, tmp_path):
    text = path.read_bytes().decode().replace("\n", "\r\n") + "\r\n\r\n"
    (tmp_path / path.name).write_bytes(text.encode(encoding))
    assert load_run(tmp_path / path.name) == load_run(path)


@parametrize_files
@pytest.mark.parametrize(
    ("corrupt", "cause"),
    [
        (lambda text: b" \n", "empty"),
        (lambda text: b"```json\n" + text + b"\n```", "Markdown code fence"),
        (lambda text: b"// exported\n" + text, "comment"),
        (lambda text: b"# exported\n" + text, "comment"),
        (lambda text: text.rstrip()[:-1], "truncated"),
        (lambda text: text[: len(text) // 2 + 7], "truncated"),
        (lambda text: b"\x1f\x8b" + text, "gzip"),
    ],
    ids=["empty", "fence", "comment", "hash", "last byte", "half", "gzip"],
)
def test_load_run_with_invalid_json_reports_cause(path, corrupt, cause, tmp_path):
    (tmp_path / path.name).write_bytes(corrupt(path.read_bytes()))
    with pytest.raises(InputError, match=cause) as caught:
        load_run(tmp_path / path.name)
    assert caught.value.file.endswith(path.name)


def test_load_run_with_wrong_type_reports_location(tmp_path):
    lines = (EXPORTS / "promptfoo/baseline.jsonl").read_text(encoding="utf-8").split("\n")
    lines[2] = json.dumps(json.loads(lines[2]) | {"score": []})
    (tmp_path / "rows.jsonl").write_text("\n".join(lines), encoding="utf-8")
    with pytest.raises(InputError, match="line 3, score: expected `float"):
        load_run(tmp_path / "rows.jsonl", ConvertOptions(adapter="promptfoo"))


AMBIGUOUS_STRINGS = st.lists(
    st.sampled_from(["NaN", "-Infinity", '"', "\\", "\ud83d", "\ude00", "\\ud83d", ":", "é"])
).map("".join)


@settings(max_examples=300)
@given(
    st.lists(
        st.tuples(AMBIGUOUS_STRINGS, st.sampled_from([1.5, *map(float, ("nan", "inf", "-inf"))]))
    ),
)
def test_decode_with_non_standard_values_preserves_other_values(rows):
    text = json.dumps(rows)
    expected = json.loads(text, parse_constant=lambda _: None)
    actual = decode(text.encode())
    assert actual == [[re.sub("[\ud800-\udfff]", "\ufffd", string), n] for string, n in expected]


@settings(max_examples=300)
@given(st.lists(st.sampled_from(['a": NaN', ": NaN,", "a", '"', "\\"])).map("".join))
def test_decode_with_nan_inside_string_preserves_string(string):
    rows = [{string: float("nan"), "text": string, "score": float("nan")}] * 2
    assert decode(json.dumps(rows).encode()) == [{string: None, "text": string, "score": None}] * 2


def test_decode_with_nan_and_truncation_reports_truncation():
    text = b'[NaN, {"a": "\\u00e9\\n", "b": true}, null, -1.5e+3]'
    for length in range(len(b"[NaN"), len(text)):
        with pytest.raises(InputError, match="truncated"):
            decode(text[:length])
