"""Input over a limit is rejected within limits on memory and CPU time."""

import resource
import struct
import subprocess
import sys
import zipfile

import pytest

from support import EXPORTS, ROOT
from support.damage import pack_zip, unpack_zip

ARTIFACT = ROOT / "examples/strict-comparison/baseline.json"
DEEP = b"[" * 100_000 + b"]" * 100_000
ALIASES = "a0: &a0 [x, x]\n" + "".join(
    f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}, *a{n}]\n" for n in range(40)
)
MERGES = "a0: &a0 {x: 1}\n" + "".join(
    f"a{n + 1}: &a{n + 1} {{<<: [*a{n}, *a{n}]}}\n" for n in range(40)
)


def build_sparse_workbook():
    members = unpack_zip((EXPORTS / "ragas/baseline.xlsx").read_bytes())
    cell = b'<row r="1048576"><c r="XFD1048576"><v>1</v></c></row></sheetData>'
    sheet = "xl/worksheets/sheet1.xml"
    return pack_zip(members | {sheet: members[sheet].replace(b"</sheetData>", cell)})


def build_zip_bomb(name, method):
    return pack_zip({name: b" " * 80_000_000}, method)


def build_zip_bomb_with_false_size():
    content = build_zip_bomb("header.json", zipfile.ZIP_ZSTANDARD)
    return content.replace(struct.pack("<I", 80_000_000), struct.pack("<I", 1000))


CASES = {
    "deep.json": (lambda: DEEP, "nested"),
    "deep-export.json": (
        lambda: b'[{"user_input": "a", "faithfulness": 1, "x": ' + DEEP + b"}]",
        "nested",
    ),
    "deep-row.jsonl": (
        lambda: b'{"user_input": "a", "faithfulness": 1}\n{"x": ' + DEEP + b"}",
        "nested",
    ),
    "deep-summary.json": (lambda: b'{"q": 1, "x": ' + b"[" * 150 + b"]" * 150 + b"}", "nested"),
    "digits.json": (lambda: b'{"q": ' + b"9" * 1_000_000 + b"}", "digits"),
    "wide.json": (lambda: b'{"q": ' + b"9" * 400 + b"}", "number"),
    "huge-score.csv": (lambda: b"id,q\na,1e200\n", "limit"),
    "columns.csv": (
        lambda: "\n".join(",".join(f"{c}{n}" for n in range(3000)) for c in "m0").encode(),
        "limit",
    ),
    "far.xlsx": (build_sparse_workbook, "limit"),
    "bomb.xlsx": (lambda: build_zip_bomb("xl/workbook.xml", zipfile.ZIP_DEFLATED), "expands"),
    "bomb.eval": (lambda: build_zip_bomb("header.json", zipfile.ZIP_ZSTANDARD), "expands"),
    "false-size.eval": (build_zip_bomb_with_false_size, "damaged"),
    "policy-deep.yaml": (lambda: DEEP, "nested"),
    "policy-cycle.yaml": (lambda: b"checks: &a [*a]", "nested"),
    "policy-aliases.yaml": (ALIASES.encode, "aliases"),
    "policy-merges.yaml": (MERGES.encode, "aliases"),
    "policy-large.json": (lambda: b'{"name": "' + b"x" * 2_000_000 + b'"}', "limit"),
}


def run_with_resource_limits(*arguments):
    def set_limits():
        resource.setrlimit(resource.RLIMIT_AS, (2**30, 2**30))
        resource.setrlimit(resource.RLIMIT_CPU, (20, 20))

    command = [sys.executable, "-m", "evalforge_ci", *arguments]
    return subprocess.run(command, preexec_fn=set_limits, capture_output=True, text=True)


@pytest.mark.parametrize("name", CASES)
def test_gate_with_input_over_limit_exits_2(name, tmp_path):
    build_content, cause = CASES[name]
    path = tmp_path / name
    path.write_bytes(build_content())

    process = run_with_resource_limits(
        "gate", ARTIFACT, "-p" if name.startswith("policy") else "-b", path
    )

    assert process.returncode == 2, process.stderr
    assert cause in process.stderr.partition(name)[2]


def test_convert_with_oversized_file_exits_2(tmp_path):
    with (tmp_path / "sparse.json").open("wb") as file:
        file.truncate(2**33)
    process = run_with_resource_limits("convert", tmp_path / "sparse.json")
    assert (process.returncode, "larger than the limit" in process.stderr) == (2, True)
