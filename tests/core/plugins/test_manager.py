"""A bad plugin is reported by name, and stops only what needs it."""

import os
import sys
from pathlib import Path

import pytest

from evalforge_core import Plugins
from evalforge_core.plugins import manager
from support import EXPORTS, ROOT, write_json

EXPORT = EXPORTS / "ragas/baseline.records.json"
PLUGIN = """
from evalforge_core import Reporter
from evalforge_core.kit import *

class Mine(Adapter):
    name = "mine"
    options = {"scale": "multiplies the scores"}
    def recognises(self, source):
        return source.suffix == ".mine"
    def read(self, export):
        yield Result(case="a", scores={"q": float(export.option("scale") or 1)})

@hookimpl
def evalforge_adapters():
    return [Mine()]

@hookimpl
def evalforge_reporters():
    return [Reporter("shout", "text", lambda report: "OK")]
"""


@pytest.fixture
def install(cli, tmp_path, monkeypatch):
    def install_plugin(old="", new=""):
        info = tmp_path / "site" / "their_plugin-2.0.dist-info"
        info.mkdir(parents=True)
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: their-plugin\nVersion: 2.0\n")
        (info / "entry_points.txt").write_text("[evalforge]\nmine = their_plugin\n")
        (info.parent / "their_plugin.py").write_text(PLUGIN.replace(old, new, 1))
        monkeypatch.syspath_prepend(info.parent)
        Path("run.mine").write_text("anything")

    yield install_plugin
    sys.modules.pop("their_plugin", None)


def test_plugin_when_valid_provides_adapter_and_reporter(install, cli):
    install()
    listing = " ".join(cli("plugins").out.split())
    assert "mine their-plugin 2.0 --option scale=...: multiplies the scores" in listing
    assert '"value": 0.5' in cli("convert", "run.mine", "--option", "scale=0.5").out
    assert "Did you mean `scale`?" in cli("convert", "run.mine", "--option", "scael=1").err
    assert cli("gate", "run.mine", "-b", "run.mine", "--report", "shout=out").code == 0
    assert Path("out").read_text() == "OK"


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("", "import absent_module", "No module named 'absent_module'"),
        ("", "raise SystemExit(0)", "SystemExit"),
        ("", "EVALFORGE_API = 2", "built for plugin API 2, and this is 1"),
        ("def evalforge_adapters", "def evalforge_adaptors", "Did you mean `evalforge_adapters`"),
        ("[Mine()]", "[Mine]", "must return Adapter instances"),
        (PLUGIN, "", "registers nothing"),
    ],
    ids=["import", "exit", "api", "misspelt", "class", "empty"],
)
def test_plugin_with_load_failure_stops_only_dependent_commands(old, new, message, install, cli):
    install(old, new)
    assert message in cli("plugins").out.partition("Failed to load\n  mine")[2]
    result = cli("convert", "run.mine", "--from", "mine")
    assert (result.code, message in result.err) == (3, True)
    assert message in cli("convert", "run.mine").err
    summary = write_json(Path("summary.json"), {"q": 1, "seeds": [1]})
    assert cli("gate", EXPORT, "-b", EXPORT, "--json", "report").code == 0
    assert cli("gate", summary, "-b", summary).code == 0


@pytest.mark.parametrize(
    ("old", "new", "plugin_name"),
    [
        ("yield", "1 / 0; yield", "adapter `mine`"),
        ("yield", "raise SystemExit(0); yield", "adapter `mine`"),
        ("float(export", "str(export", "adapter `mine`"),
        ('"OK"', "1 / 0", "reporter `shout`"),
        ('"OK"', "None", "reporter `shout`"),
    ],
)
def test_plugin_when_raising_exits_3(old, new, plugin_name, install, cli):
    install(old, new)
    Path("out").write_bytes((ROOT / "tests/data/formats/report-1.0.json").read_bytes())
    result = cli("gate", "run.mine", "-b", "run.mine", "--report", "shout=out")
    assert (result.code, plugin_name in result.err, "Traceback" in result.err) == (3, True, False)
    assert not Path("out").exists()


def test_plugin_when_recognises_raises_does_not_affect_other_adapters(install, cli):
    install("return source", "return 1 / 0 or source")
    assert cli("convert", EXPORT).code == 0
    assert "`mine` failed on it" in cli("convert", "run.mine").err


def test_adapter_with_name_clash_is_rejected(install, cli):
    install('"mine"', '"ragas"')
    assert "their-plugin 2.0" in cli("plugins").out.partition("Name clashes")[2]
    result = cli("convert", EXPORT)
    assert (result.code, "registered by both" in result.err) == (2, True)
    assert cli("convert", EXPORTS / "inspect/baseline.eval").code == 0


def test_convert_with_two_matching_adapters_requires_a_choice(install, cli):
    install('".mine"', '".json"')
    assert "several adapters recognise it: `mine`, `ragas`" in cli("convert", EXPORT).err
    assert cli("convert", EXPORT, "--from", "ragas").code == 0


def test_convert_with_unknown_adapter_suggests_a_name(cli):
    result = cli("convert", EXPORT, "--from", "raggas")
    assert (result.code, "Did you mean `ragas`?" in result.err) == (2, True)


def test_discovery_with_unchanged_sys_path_runs_once(monkeypatch):
    assert Plugins().load("ragas")
    monkeypatch.setattr(manager, "entry_points", None)
    assert Plugins().load("ragas")


@pytest.mark.parametrize("is_on_path", [False, True])
def test_discovery_after_installation_finds_plugin(is_on_path, install, tmp_path, monkeypatch):
    if is_on_path:
        (tmp_path / "site").mkdir()
        os.utime(tmp_path / "site", (0, 0))  # Timestamps are coarser than this test's duration.
        monkeypatch.syspath_prepend(tmp_path / "site")
    original_path = list(sys.path)
    assert not Plugins().load("mine")
    install()
    if is_on_path:
        monkeypatch.setattr(sys, "path", original_path)
    assert Plugins().adapter("mine").name == "mine"
