"""No input, output or secret of any export reaches an artifact, a report or a log."""

import re
from pathlib import Path

import pytest

from support import EXPORTS

PRIVATE = re.compile(
    r"CANARY|canary@|/ci/support-bot|Traceback|Kettle & Leaf|Thanks for asking|short answer"
    r"|upstream unavailable|How do I get a refund|within 14 days|expected facts"
    r"|timed out|file://"
)
FILES = [path for path in sorted(EXPORTS.glob("*/*")) if path.name != "expected.json"]
BASELINES = {"deepeval": "v4.3.1_baseline.result.json", "ragas": "baseline.records.json"}
REJECTED = {
    EXPORTS / "promptfoo" / name
    for name in ("baseline.csv", "filter-no-match.json", "nan-cost-dropped-row.json")
} | {EXPORTS / "braintrust/errored_cli.jsonl"}
REPORTS = ("json", "junit", "sarif", "markdown", "html")


@pytest.mark.parametrize("path", FILES, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_convert_and_gate_write_no_private_text(path, cli, tmp_path):
    baseline = path.with_name(BASELINES.get(path.parent.name, "baseline.json"))
    reports = [f"--{name}={name}" for name in REPORTS]

    converted = cli("convert", path)
    gated = cli("gate", path, "-b", baseline if baseline.exists() else path, *reports)

    written = [file.read_text(encoding="utf-8") for file in tmp_path.iterdir()]
    if path in REJECTED:
        assert (converted.code, gated.code, written) == (2, 2, [])
    else:
        assert (converted.code, len(written)) == (0, len(REPORTS)), converted.err + gated.err
        assert gated.code == gated.out.startswith("BLOCKED")
    assert not PRIVATE.findall("".join([*converted[1:], *gated[1:], *written]))


@pytest.mark.parametrize("evaluator", sorted({path.parent.name for path in FILES}))
def test_exports_contain_private_text(evaluator):
    files = filter(Path.is_file, (EXPORTS / evaluator).rglob("*"))
    assert any(PRIVATE.search(file.read_bytes().decode(errors="replace")) for file in files)
