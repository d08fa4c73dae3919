"""The first release's example plugin has the name of a built-in adapter, and reads its files."""

import sys
import tomllib
from pathlib import Path

import pytest

from evalforge_core import ConvertOptions, load_run
from support import DATA, read_json

PLUGIN = DATA / "plugins/api-1"
STORED = DATA / "plugins/api-1-baseline.json"
BASELINE, REGRESSED = PLUGIN / "samples/baseline.jsonl", PLUGIN / "samples/regressed.jsonl"


@pytest.fixture
def installed(tmp_path, monkeypatch):
    project = tomllib.loads((PLUGIN / "pyproject.toml").read_text())["project"]
    points = project["entry-points"]["evalforge"]
    info = tmp_path / "site/evalforge_lm_eval-0.1.0.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text(f"Name: {project['name']}\nVersion: {project['version']}\n")
    lines = (f"{name} = {module}\n" for name, module in points.items())
    (info / "entry_points.txt").write_text("[evalforge]\n" + "".join(lines))
    monkeypatch.syspath_prepend(info.parent)
    monkeypatch.syspath_prepend(PLUGIN)
    yield
    for module in points.values():
        sys.modules.pop(module, None)


def test_plugin_name_clash_with_builtin_adapter_is_rejected(installed, cli):
    result = cli("gate", REGRESSED, "-b", BASELINE)
    assert result.code == 2
    assert "registered by both" in result.err
    assert "evalforge-lm-eval 0.1.0" in result.err
    assert "uninstall" in result.err


def test_plugin_works_under_another_name(installed, cli, monkeypatch):
    monkeypatch.setattr("lm_eval_adapter.LmEvalAdapter.name", "my-lm-eval")
    assert cli("plugins").code == 0
    options = ("--from", "my-lm-eval", "--option", "filter=strict-match")
    assert (
        cli("gate", REGRESSED, "-b", BASELINE, *options, "--report", "badge=badge.json").code == 1
    )
    assert read_json(Path("badge.json"))["color"] == "red"
    assert cli("gate", BASELINE, "-b", STORED, "--from", "my-lm-eval").code == 0
    assert cli("gate", REGRESSED, "-b", STORED, "--from", "my-lm-eval").code == 1


def test_plugin_case_ids_match_builtin_adapter():
    stored = load_run(STORED)
    assert set(load_run(BASELINE).cases.id) == set(stored.cases.id)
    cases = load_run(BASELINE, ConvertOptions(adapter_options={"filters": "variants"})).cases
    assert (cases.id, cases.variants) == (stored.cases.id, stored.cases.variants)
    assert cases.columns["exact_match"].values == stored.cases.columns["exact_match"].values


def test_plugin_baseline_gates_without_plugin(cli):
    assert cli("gate", BASELINE, "-b", STORED).code == 0
    blocked = cli("gate", REGRESSED, "-b", STORED)
    assert (blocked.code, "has no metric" in blocked.out) == (1, False)
