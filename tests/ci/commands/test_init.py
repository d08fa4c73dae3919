import shlex
from pathlib import Path

import pytest

from evalforge_core import ConvertOptions, InputError, gate, load_policy, load_run, starter
from support import EXPORTS, build_run, build_summary_run

PROMPTFOO = EXPORTS / "promptfoo"
FILES = ["-b", "evalforge-baseline.json", "-p", "evalforge-policy.yaml"]


@pytest.mark.parametrize(
    "names",
    [
        [
            "promptfoo/baseline.json",
            "promptfoo/candidate-noise.json",
            "promptfoo/candidate-shuffled.json",
        ],
        ["promptfoo/baseline.json", "promptfoo/candidate-regression.json"],
        ["promptfoo/matrix-2x2.json"],
        ["promptfoo/odd-numbers.json"],
        ["promptfoo/provider-errors.json"],
        ["ragas/one_metric_all_nan.records.json"],
        ["inspect/baseline_epochs3.eval", "inspect/baseline.eval"],
    ],
    ids=lambda names: names[-1],
)
def test_init_policy_passes_its_input_runs(names, cli):
    runs = [EXPORTS / name for name in names]
    assert cli("init", *runs).code == 0
    assert [cli("gate", path, *FILES).code for path in runs] == [0] * len(runs)


def test_init_printed_command_blocks_regression(cli):
    result = cli(
        "init",
        EXPORTS / "ragas/experiment_baseline.csv",
        "--higher",
        "groundedness",
        "--id-column",
        "id",
    )
    _, _, _, *flags = shlex.split(result.out.splitlines()[-1])
    assert cli("gate", EXPORTS / "ragas/experiment_baseline.jsonl", *flags).code == 0
    assert cli("gate", EXPORTS / "ragas/experiment_candidate.jsonl", *flags).code == 1


@pytest.mark.parametrize(
    ("outage", "complete"),
    [
        ("ragas/candidate_judge_failures.csv", "ragas/baseline.xlsx"),
        ("ragas/experiment_candidate_dropped_rows.csv", "ragas/experiment_baseline.csv"),
        ("deepeval/v4.3.1_errored.result.json", "deepeval/v4.3.1_baseline.result.json"),
    ],
)
def test_init_outage_in_one_run_does_not_relax_policy(outage, complete, cli):
    assert cli("init", EXPORTS / outage, EXPORTS / complete).code == 0
    assert [cli("gate", EXPORTS / name).code for name in (outage, complete)] == [1, 0]


def test_starter_constant_score_tolerates_one_flip():
    steady = [1] * 40
    starter_files = starter([build_run(steady), build_run(steady)])
    assert gate(build_run([0, *steady[1:]]), starter_files.baseline, starter_files.policy).passed


def test_starter_divergent_runs_do_not_widen_case_check():
    assert starter([build_run([1] * 10), build_run([0] * 9 + [1])]).policy.checks[0].value == 0.02


def test_starter_summary_spread_widens_limit_within_bounds():
    starter_files = starter([build_summary_run(0.9), build_summary_run(0.8)])
    assert (starter_files.policy.checks[0].value, len(starter_files.warnings)) == (
        pytest.approx(0.05, abs=0.002),
        1,
    )
    assert not gate(
        build_summary_run(0), *get_baseline_and_policy(starter([build_summary_run(0.01)]))
    ).passed
    with pytest.raises(InputError, match=r"ranges from 0 to 1"):
        starter([build_summary_run(1), build_summary_run(0)])


def get_baseline_and_policy(starter_files):
    return starter_files.baseline, starter_files.policy


def test_starter_shards_raise_input_error():
    with pytest.raises(InputError, match="not reruns"):
        starter([build_run([1, 1], ids="ab"), build_run([1, 1], ids="cd")])


@pytest.mark.parametrize("name", ["null", "1e3", "a: b # c", 'x\n"\u2028\x85🚢', "yes"])
def test_starter_special_metric_name_round_trips_through_yaml(name, tmp_path):
    starter_files = starter([build_run({name: [1]})])
    (tmp_path / "policy.yaml").write_text(starter_files.policy_yaml, encoding="utf-8")
    assert load_policy(tmp_path / "policy.yaml") == starter_files.policy


@pytest.mark.parametrize("existing", FILES[1::2])
def test_init_existing_file_requires_force(existing, cli):
    Path(existing).write_text("mine")
    assert cli("init", PROMPTFOO / "baseline.json").code == 2
    assert [path.read_text() for path in Path().iterdir()] == ["mine"]
    assert cli("init", PROMPTFOO / "baseline.json", "--force").code == 0


def test_init_refresh_preserves_policy_and_slices(cli):
    cli("init", PROMPTFOO / "baseline.json", "--slice-by", "topic")
    policy = Path(FILES[3]).read_text()
    changed = PROMPTFOO / "candidate-assertions-changed.json"
    assert cli("gate", changed, *FILES).code == 1

    assert cli("init", PROMPTFOO / "baseline.csv", "--refresh").code == 2
    assert cli("init", changed, "--refresh").code == 0

    assert (cli("gate", changed, *FILES).code, Path(FILES[3]).read_text()) == (0, policy)
    assert "topic" in load_run(FILES[1]).cases.slices


def test_init_baseline_stores_conversion_options(cli):
    export = PROMPTFOO / "baseline.json"
    cli("init", export, "--lower", "tone", "--id-column", "description")
    before = Path(FILES[1]).read_text()

    assert cli("init", export, "--refresh").code == 0

    assert Path(FILES[1]).read_text() == before
    assert cli("gate", export, *FILES).code == 0
    assert "requires the direction lower" in cli("gate", export, *FILES, "--higher", "tone").out


def test_init_refresh_warns_of_policy_mismatch(cli):
    cli("init", PROMPTFOO / "baseline.json")
    result = cli("init", PROMPTFOO / "weighted-assert-set.json", "--refresh", "--force")
    assert "`tone` blocks even on this run" in result.err
    assert "no check on `closing`" in result.err


@pytest.mark.parametrize("name", ["promptfoo/all-errors.json", "ragas/baseline.xlsx"])
def test_init_refresh_rejects_outage_or_other_evaluator(name, cli):
    cli("init", PROMPTFOO / "baseline.json")
    before = Path(FILES[1]).read_text()
    assert (cli("init", EXPORTS / name, "--refresh").code, Path(FILES[1]).read_text()) == (
        2,
        before,
    )


def test_starter_cached_rerun_keeps_confidence_and_warns():
    options = ConvertOptions(default_slices=False)
    starter_files = starter(
        [load_run(PROMPTFOO / f"cache-{name}.json", options) for name in ("partly-warm", "cold")]
    )
    assert all(check.confidence for check in starter_files.policy.checks)
    assert "cache off" in starter_files.warnings[0]
