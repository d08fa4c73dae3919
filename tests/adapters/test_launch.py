"""`build_command` and `export.models` of the adapters that `evalforge run` can launch."""

import ast
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evalforge_core import Plugins, load_run
from evalforge_core.execution.command import EvaluatorCommand
from evalforge_core.kit import LaunchCommand, LaunchRequest, WantedCase
from support import DATA, EXPORTS, ROOT, read_json, write_json

ADAPTERS = {adapter.evaluator: adapter for adapter in Plugins().adapters()}
SUITE = """
import pytest

@pytest.mark.parametrize("question", ["a b", "$(touch created)", "x::y/z.py[1]", "é"])
def test_answer(question, record_property):
    record_property("model", "gpt-x")
    record_property("judge_model", "judge-x")
    assert question != "a b"

class TestRefunds:
    def test_sale(self): pass
    def test_late(self): pass
"""


def build_cases(*ids):
    return [WantedCase("label", 1, case_id) for case_id in ids]


@pytest.fixture
def build_command(tmp_path):
    (tmp_path / "output").mkdir()

    def build(evaluator, arguments="", cases=None, directory=tmp_path, is_base=False):
        request = LaunchRequest(arguments.split(), cases, directory, tmp_path / "output", is_base)
        return ADAPTERS[evaluator].build_command(request)

    return build


@pytest.fixture
def run_pytest(tmp_path, tmp_path_factory, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    (tmp_path / "v1.0").mkdir()
    (tmp_path / "v1.0/Bot_test.py").write_text(SUITE, encoding="utf-8")

    def run(cases, *arguments):
        command = EvaluatorCommand(
            adapter=ADAPTERS["pytest"], arguments=arguments, working_directory=tmp_path
        )
        launch = command.launch(cases, tmp_path_factory.mktemp("output"), 60)
        assert launch.exit_code == 0
        return load_run(launch.results)

    return run


@pytest.mark.parametrize("arguments", [["-x"], ["--junit-prefix=evals"]])
def test_pytest_selects_cases_by_id_or_label(run_pytest, arguments, tmp_path):
    run = run_pytest(None, *arguments)
    assert run.models == {"model": ["gpt-x"], "judge": ["judge-x"]}
    cases = run.cases
    rows = [row for row, label in enumerate(cases.label) if "late" not in label]
    assert len(rows) == 5
    for ids in (cases.origins.native_id, [None] * 6):
        requested = [WantedCase(cases.label[row], None, ids[row]) for row in rows]
        assert run_pytest(requested, *arguments).cases.id == [cases.id[row] for row in rows]
    assert not (tmp_path / "created").exists()


def test_pytest_unknown_case_runs_all_tests(run_pytest):
    assert len(run_pytest(build_cases("absent.py::test_absent")).cases.id) == 6


@pytest.mark.parametrize("path", sorted(ROOT.glob("packages/*/src/*/pytest_plugin.py")))
def test_pytest_plugin_parses_as_python_3_10(path):
    ast.parse(path.read_text(encoding="utf-8"), feature_version=(3, 10))


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [("", ["."]), ("-n 2 -c", [".", "-n", "2"]), ("test_a.py --use-cache", ["test_a.py"])],
)
def test_deepeval_arguments_have_path_and_no_cache(build_command, arguments, expected):
    command = build_command("deepeval", arguments)
    assert command.arguments[3 : command.arguments.index("--ignore-errors")] == expected
    assert command.variables["DEEPEVAL_RESULTS_FOLDER"] == str(command.results)


@pytest.mark.parametrize(
    ("ids", "expected_count"), [(["test_answer[a b]", "test_sale"], 2), (["a b"], 1), (["x"], 6)]
)
def test_deepeval_plugin_selects_tests(build_command, tmp_path, ids, expected_count):
    command = build_command("deepeval", cases=build_cases(*ids))
    (tmp_path / "test_bot.py").write_text(SUITE, encoding="utf-8")
    cases_file = write_json(tmp_path / "cases.json", [{"id": case_id} for case_id in ids])
    subprocess.run(
        [sys.executable, "-m", "pytest", *command.arguments[-2:], "--junitxml=report.xml"],
        cwd=tmp_path,
        env={**os.environ, **command.variables, "EVALFORGE_CASES": str(cases_file)},
        check=True,
    )
    assert len(load_run(tmp_path / "report.xml").cases.id) == expected_count


@pytest.mark.parametrize(
    ("arguments", "ids", "is_base", "expected"),
    [
        ("", ["a:1", "b:x"], False, ["--sample-id=a:1,b:x"]),
        ("", ["b:x"], True, ["--sample-id=b:x"]),
        ("", ["a:1"], True, []),
        ("", ["a:x,y"], False, []),
        ("", ["a:x", None], False, []),
        ("--limit 5", ["a:x"], False, []),
    ],
)
def test_inspect_selects_samples(build_command, arguments, ids, is_base, expected):
    command = build_command("inspect", arguments, build_cases(*ids), is_base=is_base)
    assert list(command.fallback_arguments) == (command.arguments[:-1] if expected else [])
    assert [a for a in command.arguments if a.startswith("--sample-id")] == expected


@pytest.mark.parametrize(
    ("script", "expected"),
    [("exit(1)", "fallback"), ("open('out/logs/a', 'w').write('first'); exit(1)", "first")],
)
def test_fallback_arguments_run_only_without_results(tmp_path, monkeypatch, script, expected):
    results = tmp_path / "out/logs"
    results.mkdir(parents=True)
    fallback = [sys.executable, "-c", "open('out/logs/a', 'w').write('fallback')"]
    built = LaunchCommand([sys.executable, "-c", script], results, fallback_arguments=fallback)
    monkeypatch.setattr(ADAPTERS["inspect"], "build_command", lambda request: built)
    command = EvaluatorCommand(adapter=ADAPTERS["inspect"], working_directory=tmp_path)
    command.launch(None, results.parent, 60)
    assert (results / "a").read_text() == expected


def test_inspect_directory_omits_deselected_task(tmp_path):
    log = read_json(EXPORTS / "inspect/baseline.json")
    expected = load_run(write_json(tmp_path / "a.json", log))
    log["eval"] |= {"task": "other", "task_id": "other", "config": {"sample_id": []}}
    write_json(tmp_path / "b.json", log | {"samples": [], "results": None})
    assert load_run(tmp_path).digest() == expected.digest()


@pytest.mark.parametrize(
    ("arguments", "ids", "expected"),
    [
        ("--tasks a,b c", ["b:10", "b:2"], ["--tasks", "b", "--samples", '{"b": [2, 10]}']),
        ("--tasks b.yaml", ["b:2"], ["--tasks", "b.yaml", "--samples", '{"b": [2]}']),
        ("--tasks b", ["b:2", None], ["--tasks", "b"]),
        ("--tasks b --limit=5", ["b:2"], ["--tasks", "b", "--limit=5"]),
    ],
)
def test_lm_eval_selects_documents(build_command, arguments, ids, expected):
    assert build_command("lm-eval", arguments, build_cases(*ids)).arguments[1:-3] == expected


def test_lm_eval_base_revision_runs_all_documents_with_empty_cache(build_command, tmp_path):
    command = build_command("lm-eval", "-c old", build_cases("b:2"), is_base=True)
    assert command.arguments[1:-3] == ["-c", "old", "--use_cache", str(tmp_path / "output/cache")]


def test_promptfoo_program_is_found_in_parent_node_modules(build_command, tmp_path):
    program = tmp_path / "node_modules/.bin" / ("promptfoo.cmd" if os.name == "nt" else "promptfoo")
    program.parent.mkdir(parents=True)
    program.touch(0o755)
    command = build_command("promptfoo", cases=build_cases("$(text)"), directory=tmp_path / "evals")
    assert Path(command.arguments[0]) == program
    assert "--no-cache" in command.arguments
    assert "$(text)" not in str(command)


@pytest.mark.parametrize(
    ("config", "expected"),
    [
        ("providers: [{id: http, config: {url: 'http://app/chat'}}]", "http://app/chat"),
        ("targets: ['wss://app/chat']", "wss://app/chat"),
        ("providers: ['file://provider.yaml']", "websocket"),
        ("providers: [{'openai:a': {config: {apiHost: 'localhost:80'}}}]", "localhost:80"),
        ("{providers: ['openai:a'], env: {OPENAI_BASE_URL: 'http://[::1]/'}}", "http://[::1]/"),
        ("providers: [{id: 'openai:a', config: {apiBaseUrl: 'https://example.com'}}]", None),
        ("{providers: [echo], defaultTest: {options: {provider: 'http://judge'}}}", None),
        ("providers: [", None),
    ],
)
def test_promptfoo_detects_server(build_command, tmp_path, monkeypatch, config, expected):
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    (tmp_path / "provider.yaml").write_text("id: websocket")
    (tmp_path / "promptfooconfig.yaml").write_text(config)
    assert build_command("promptfoo").servers == ([expected] if expected else [])


def test_promptfoo_lists_each_server_once(build_command):
    command = build_command("promptfoo", "-r http://a/ echo http://b/ http://a/")
    assert command.servers == ["http://a/", "http://b/"]


def test_promptfoo_detects_server_in_script_or_arguments(build_command, tmp_path):
    (tmp_path / "a.cjs").write_text("module.exports = { providers: [{ id: 'https' }] };")
    assert build_command("promptfoo", "--config a.cjs").servers == ["https"]
    assert build_command("promptfoo", "-c a.cjs -r echo").servers == []
    assert "secret" not in build_command("promptfoo", "-r http://user:secret@app/").servers[0]


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
@pytest.mark.parametrize(
    ("ids", "expected"), [(["a", "q3"], [1, 3]), (["Row #2"], None), (["a", "absent"], None)]
)
def test_promptfoo_extension_selects_tests(build_command, tmp_path, ids, expected):
    build_command("promptfoo", cases=build_cases(*ids))
    tests = [{"description": "a"}, {"description": "Row #2"}, {"vars": {"question": "q3"}}]
    suite = json.dumps({"tests": [test | {"row": row} for row, test in enumerate(tests, 1)]})
    script = f"""const result = require("./output/select_cases.cjs").beforeAll({{suite: {suite}}});
        console.log(JSON.stringify(result?.suite.tests.map((test) => test.row) ?? null));"""
    cases_file = write_json(tmp_path / "cases.json", [{"id": case_id} for case_id in ids])
    environment = {**os.environ, "EVALFORGE_CASES": str(cases_file)}
    output = subprocess.check_output(["node", "-e", script], cwd=tmp_path, env=environment)
    assert json.loads(output) == expected


@pytest.mark.parametrize(
    ("metadata", "expected"), [({"model": "gpt-x-0107"}, "gpt-x-0107"), ({}, "openai:gpt-x")]
)
def test_promptfoo_models_prefer_response_id(load_edited, metadata, expected):
    def edit_rows(document):
        for row in document["results"]["results"]:
            row["provider"], row["response"]["metadata"] = {"id": "openai:gpt-x"}, metadata
            row["testCase"]["options"] = {"provider": {"id": "openai:judge"}}

    models = load_edited("promptfoo/baseline.json", edit_rows).models
    assert models == {"model": [expected], "judge": ["openai:judge"]}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("run-folders/lm-eval/baseline", {"model": ["bikebot"]}),
        (
            "exports/deepeval/v4.3.1_baseline.testrun.json",
            {"model": ["support-bot"], "judge": ["scripted-judge-1"]},
        ),
        (
            "field/evaluators/inspect-grader-role/role-a.eval",
            {"model": ["mockllm"], "judge": ["mockllm"]},
        ),
    ],
)
def test_export_has_models(path, expected):
    assert load_run(DATA / path).models == expected
