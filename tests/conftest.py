from typing import NamedTuple

import pytest
from hypothesis import settings

from evalforge_ci.main import main
from support.scripted import scripted  # noqa: F401

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


class CliResult(NamedTuple):
    code: int
    out: str
    err: str


@pytest.fixture
def cli(capsys, tmp_path, monkeypatch):
    """Return a function that runs `evalforge` in this process, with `tmp_path` as its cwd."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments):
        code = main([str(argument) for argument in arguments])
        return CliResult(code, *capsys.readouterr())

    return run_cli
