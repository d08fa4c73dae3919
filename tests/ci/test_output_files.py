"""Reports are complete and current, or absent, after any failure."""

import os
import resource
import signal
import subprocess
import sys
from contextlib import chdir
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from evalforge_ci.file_signatures import BUILT_IN_REPORTS
from evalforge_ci.main import expand_patterns, main
from evalforge_core import Plugins, Reporter
from support import EXPORTS, ROOT, read_json

EXAMPLE = ROOT / "examples/strict-comparison"
PASSING = ["gate", EXAMPLE / "candidate.json", "-b", EXAMPLE / "baseline.json"]
BLOCKED = ["gate", EXAMPLE / "changed-dataset.json", "-b", EXAMPLE / "baseline.json"]
EXPORT = EXPORTS / "promptfoo/baseline.json"
FIRST_RELEASE = ROOT / "tests/data/formats/reports-1.0"
COMMAND = [sys.executable, "-m", "evalforge_ci"]


def run_process(*arguments, **options):
    streams = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.run([*COMMAND, *arguments], **streams | options)


def read_files():
    return {path.name: path.read_bytes() for path in Path().iterdir()}


def limit_file_size():
    resource.setrlimit(resource.RLIMIT_FSIZE, (1500, 1500))


@pytest.mark.parametrize(
    "arguments",
    [
        ["gate", "absent.json", "-b", EXAMPLE / "baseline.json"],
        [*PASSING, "--no-such-flag"],
        [*PASSING, "--report", "nobody=x"],
        [*PASSING, "--option", "malformed"],
        [*PASSING, "--html", "."],
        [*PASSING, "--html", "out/report.json"],
        PASSING[:2],
        ["gate"],
    ],
)
def test_gate_failure_removes_stale_reports(arguments, cli):
    reports = [
        "--json",
        "out/report.json",
        "--junit=out/a.xml",
        "--report",
        "sarif=out/b",
        "--markdown",
        "out/c",
    ]
    assert cli(*PASSING, *reports).code == 0
    assert len(list(Path("out").iterdir())) == 4

    result = cli(*arguments, *reports)

    assert (result.code, result.out, list(Path("out").iterdir())) == (2, "", [])
    assert result.err.startswith("error: ")
    assert "\nFix: " in result.err


@pytest.mark.parametrize("make_link", [None, os.symlink, os.link])
@pytest.mark.parametrize("flag", ["-b", "--mistyped"])
def test_gate_output_aliasing_input_is_rejected(make_link, flag, cli):
    content = (EXAMPLE / "baseline.json").read_bytes()
    Path("baseline.json").write_bytes(content)
    if make_link:
        make_link("baseline.json", "link")

    result = cli(
        *PASSING[:2], flag, "baseline.json", "--json", "link" if make_link else "./baseline.json"
    )

    assert (result.code, Path("baseline.json").read_bytes()) == (2, content)


@pytest.mark.parametrize("name", ["baseline.records.json", "baseline.index.csv", "baseline.xlsx"])
def test_gate_export_as_report_path_is_preserved(name, cli):
    Path(name).write_bytes((EXPORTS / "ragas" / name).read_bytes())
    assert cli("gate", "--json", name, "-b", EXPORT).code == 2
    assert Path(name).exists()


def test_report_symlink_writes_to_target(cli):
    Path("link").symlink_to("target")
    cli(*PASSING, "--json", "link")
    assert Path("link").is_symlink()
    assert read_json("target")["passed"]


def test_report_fifo_or_device_is_not_replaced(cli):
    os.mkfifo("fifo")
    reader = os.open("fifo", os.O_RDONLY | os.O_NONBLOCK)
    assert cli(*PASSING, "--json", "fifo", "--junit", os.devnull, "--sarif", os.devnull).code == 0
    assert b'"passed": true' in os.read(reader, 65536)
    assert Path("fifo").is_fifo()
    os.close(reader)


def test_report_to_stdout_appends(tmp_path):
    (tmp_path / "log").write_text("earlier\n")
    with (tmp_path / "log").open("a") as log:
        run_process(*PASSING, "--markdown", "/dev/stdout", stdout=log)
    assert (tmp_path / "log").read_text(encoding="utf-8").startswith("earlier\n## ")


def test_gate_full_disk_leaves_no_report(tmp_path):
    result = run_process(
        *PASSING, "--junit", "small", "--html", "large", cwd=tmp_path, preexec_fn=limit_file_size
    )
    assert (result.returncode, list(tmp_path.iterdir())) == (2, [])
    assert b"cannot be written" in result.stderr


@pytest.mark.parametrize(
    "command", [["convert", EXPORT, "-o"], ["init", EXPORT, "--refresh", "-b"]]
)
def test_write_full_disk_preserves_baseline(command, tmp_path):
    (tmp_path / "baseline").write_text("old")
    result = run_process(*command, "baseline", cwd=tmp_path, preexec_fn=limit_file_size)
    assert (result.returncode, [path.read_text() for path in tmp_path.iterdir()]) == (2, ["old"])


def test_convert_failure_leaves_no_stale_artifact(cli):
    assert cli("convert", EXPORT, "-o", "candidate.json").code == 0
    assert cli("convert", EXPORT.with_suffix(".csv"), "-o", "candidate.json").code == 2
    assert not Path("candidate.json").exists()


def test_convert_repeated_failure_creates_numbered_backups(cli):
    artifacts = []
    for export in (EXPORT, EXPORTS / "ragas/baseline.records.json"):
        assert cli("convert", export, "-o", "run.json").code == 0
        artifacts.append(Path("run.json").read_bytes())
        result = cli("convert", "absent.json", "-o", "run.json")
        assert (result.code, "Moved the earlier run.json" in result.err) == (2, True)
    assert read_files() == {"run.json.old": artifacts[0], "run.json.old2": artifacts[1]}


@pytest.mark.parametrize("name", BUILT_IN_REPORTS)
def test_stale_report_of_any_release_is_removed_unless_extended(name, cli):
    assert cli(*BLOCKED, "--report", f"{name}=new").code == 1
    assert list(read_files()) == ["new"]
    Path("first").write_bytes((FIRST_RELEASE / name).read_bytes())
    extended = {
        "log": b"Job 7\n" + read_files()["new"],
        "notes": read_files()["new"] + b"My notes\n",
    }
    for path, content in extended.items():
        Path(path).write_bytes(content)

    assert cli("gate", *(f"--report={name}={path}" for path in read_files())).code == 2
    assert read_files() == extended


def test_stale_plugin_report_is_removed_unless_modified(cli, monkeypatch):
    monkeypatch.setattr(Plugins, "reporter", lambda *_: Reporter("badge", "", lambda _: '{"a": 1}'))
    for path in ("kept", "stale", "stale"):
        assert cli(*PASSING, "--report", f"badge={path}").code == 0
    Path("kept").write_text("mine")

    assert cli("gate", "--report", "badge=kept", "--report", "badge=stale").code == 2
    assert sorted(read_files()) == [".kept.evalforge", "kept"]


@pytest.mark.parametrize("command", [[*PASSING, "--json"], ["convert", EXPORT, "-o"]])
@pytest.mark.parametrize("name", ["ragas/baseline.csv", "ragas/policy.yaml"])
def test_output_at_run_or_policy_path_is_rejected(command, name, cli):
    content = (ROOT / "examples" / name).read_bytes()
    path = Path(name).name
    Path(path).write_bytes(content)
    result = cli(*command, path)
    assert (result.code, read_files()) == (2, {path: content})
    assert "would be replaced" in result.err


def test_report_over_unknown_file_creates_backup(cli):
    Path("notes").write_text("mine")
    assert cli(*PASSING, "--json", "notes").code == 0
    assert (read_json("notes")["passed"], read_files()["notes.old"]) == (True, b"mine")


USER_FILES = {
    "new.csv": (ROOT / "examples/ragas/regressed.csv").read_bytes(),
    "old.csv": (ROOT / "examples/ragas/baseline.csv").read_bytes(),
    "evalforge-policy.yaml": (ROOT / "examples/ragas/policy.yaml").read_bytes(),
    "evalforge-baseline.json": (EXAMPLE / "baseline.json").read_bytes(),
    "notes.md": b"Digests are evalforge.canonical-json.v1.\n",
}
PATHS = st.sampled_from([*USER_FILES, "absent.json"])
FLAGS = st.sampled_from(["--json", "--html", "--junit", "-o", "-b", "-p", "--slice-by", "--typo"])
ARGUMENTS = (
    st.tuples(FLAGS, PATHS) | st.tuples(PATHS) | st.tuples(PATHS.map("--report=sarif={}".format))
)


@given(st.sampled_from(["gate", "convert"]), st.lists(ARGUMENTS, max_size=4))
@settings(max_examples=200)
def test_main_failing_command_preserves_all_files(command, arguments):
    with TemporaryDirectory() as directory, chdir(directory):
        for path, content in USER_FILES.items():
            Path(path).write_bytes(content)
        code = main([command, *chain(*arguments)])
        remaining = read_files()
    if code > 1:
        assert code == 2
        assert sorted(remaining.values()) == sorted(USER_FILES.values())
    missing = {path for path, content in USER_FILES.items() if content not in remaining.values()}
    assert missing <= ({"evalforge-baseline.json"} if command == "convert" else set())


def test_expand_patterns_wildcards_match_posix_shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("s[1]-b.json", "s[1]-a.json"):
        Path(name).touch()
    arguments = ["convert", "s[1]-*.json", "Why?", "%PATH%"]
    assert expand_patterns(arguments) == ["convert", "s[1]-a.json", "s[1]-b.json", "Why?", "%PATH%"]


def test_gate_killed_leaves_no_stale_report(tmp_path):
    (tmp_path / "report").write_bytes((FIRST_RELEASE / "json").read_bytes())
    os.mkfifo(tmp_path / "slow")
    with (
        subprocess.Popen(
            [*COMMAND, "gate", "slow", *PASSING[2:], "--json", "report"], cwd=tmp_path
        ) as gate,
        (tmp_path / "slow").open("w"),
    ):
        gate.kill()
    assert not (tmp_path / "report").exists()


def test_write_killed_preserves_baseline(tmp_path):
    (tmp_path / "baseline").write_text("old")
    script = (
        "import signal; signal.signal(signal.SIGXFSZ, signal.SIG_DFL); import evalforge_ci.__main__"
    )
    command = [sys.executable, "-B", "-c", script, "convert", EXPORT, "-o", "baseline"]
    result = subprocess.run(command, cwd=tmp_path, preexec_fn=limit_file_size)
    assert (result.returncode, (tmp_path / "baseline").read_text()) == (-signal.SIGXFSZ, "old")


@pytest.mark.parametrize(
    ("arguments", "code"), [(PASSING, 0), (BLOCKED, 1), (["convert", EXPORT], 2)]
)
def test_main_closed_pipe_returns_expected_exit_code(arguments, code):
    reader, writer = os.pipe()
    os.close(reader)
    assert run_process(*arguments, stdout=writer, stderr=writer).returncode == code
    os.close(writer)


def test_console_ascii_encoding_escapes_unicode():
    unicode = EXPORTS / "promptfoo/unicode.json"
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    result = run_process("gate", EXPORT, "-b", unicode, env=ascii_only)
    assert (result.returncode, b"\\u" in result.stdout) == (1, True)
    assert (
        run_process("convert", unicode, env=ascii_only).stdout
        == run_process("convert", unicode).stdout
    )


def test_convert_stdin_matches_file_input():
    assert (
        run_process("convert", "/dev/stdin", input=EXPORT.read_bytes()).stdout
        == run_process("convert", EXPORT).stdout
    )


def test_file_signatures_imports_only_standard_library():
    command = [sys.executable, "-S", "-c", "import evalforge_ci.file_signatures"]
    assert subprocess.run(command, cwd=ROOT / "packages/ci/src").returncode == 0


def test_convert_output_at_baseline_path_is_rejected(cli):
    assert cli("init", EXPORT).code == 0
    before = read_files()
    assert (cli("convert", EXPORT, "-o", "evalforge-baseline.json").code, read_files()) == (
        2,
        before,
    )
