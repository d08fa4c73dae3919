"""The program and the calls that each release's manual showed still work."""

import inspect
import re
from pathlib import Path

import pytest

import evalforge_core
from support import DATA, ROOT, read_json

RELEASES = {name: read_json(DATA / f"formats/api-{name}.json") for name in ("77cdd05", "69bc3a4")}


@pytest.mark.usefixtures("cli")
@pytest.mark.parametrize("release", RELEASES)
def test_documented_program_runs(release):
    Path("examples").symlink_to(ROOT / "examples")
    exec(RELEASES[release]["program"], {})
    assert "BLOCKED" in Path("summary.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("call", sorted({*item["calls"] for item in RELEASES.values()}))
def test_documented_call_binds_its_arguments(call):
    name, arguments = call.removesuffix(")").split("(", 1)
    keywords = dict.fromkeys(re.findall(r"(\w+)=", arguments))
    positional = re.findall(r"(?:^|, )\*?(\w+)(?=,|$)", re.sub(r"\[.*\]", "items", arguments))
    signature = inspect.signature(getattr(evalforge_core, name))
    assert signature.bind_partial(*positional, **keywords).arguments.keys() >= keywords.keys()
