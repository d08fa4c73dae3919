import json
import math
import shutil
import subprocess

import pytest

from evalforge_core import ConvertOptions, InputError, case_details, convert, gate, load_run
from evalforge_core.testing import AdapterContract
from evalforge_lm_eval import bleu
from support import DATA, EXPORTS, get_metric_values, read_json, write_json

RUNS = DATA / "run-folders/lm-eval"


def find_file(run, prefix):
    [path] = run.glob(f"**/{prefix}*")
    return path


def rewrite_rows(path, transform):
    rows = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text("".join(json.dumps(row) + "\n" for row in transform(rows)))


def edit_results(run, transform):
    document = read_json(find_file(run, "results"))
    transform(document)
    return write_json(find_file(run, "results"), document)


@pytest.fixture
def run_copy(tmp_path):
    return shutil.copytree(RUNS / "baseline", tmp_path / "run")


def copy_results_file(name, directory):
    return shutil.copy(find_file(RUNS / name, "results"), directory / f"{name}.json")


class TestContract(AdapterContract):
    adapter = "lm-eval"
    samples = sorted(RUNS.glob("baseline/*/samples*"))
    foreign = tuple(EXPORTS.glob("*/*.*"))


@pytest.mark.parametrize(("name", "reference"), read_json(RUNS / "expected.json").items())
def test_aggregates_real_runs_match_lm_eval(name, reference):
    actual = get_metric_values(load_run(RUNS / name))
    assert {key: actual[key] for key in reference["metrics"]} == pytest.approx(reference["metrics"])
    assert actual["test_cases"] == actual["result_rows"] == reference["cases"]


def test_load_run_directory_equals_results_file():
    run = RUNS / "baseline"
    assert (
        len({load_run(p).digest() for p in (run, run / "bikebot", find_file(run, "results"))}) == 1
    )


def test_gate_paired_runs_blocks_only_regressions():
    baseline, rerun = load_run(RUNS / "baseline"), load_run(RUNS / "rerun")
    assert rerun.cases.id == baseline.cases.id
    assert rerun.metadata == baseline.metadata
    assert gate(rerun, baseline).passed
    assert not gate(load_run(RUNS / "errored"), baseline).passed
    assert not gate(load_run(RUNS / "regressed"), baseline).passed
    assert not gate(load_run(RUNS / "limit10"), baseline).passed


def test_generation_empty_is_errored_case():
    run = load_run(RUNS / "errored")
    assert get_metric_values(run)["error_rate"] == 4 / 56
    assert run.cases.columns["bike_reply/sentence_bleu,none"].values.count(0) == 2


def test_perplexity_case_scores_use_log_scale():
    run = load_run(find_file(RUNS / "baseline", "samples_bike_cloze"))
    perplexity, logarithm = run.metrics["perplexity,none"], run.metrics["log_perplexity,none"]
    assert math.exp(logarithm.value) == pytest.approx(perplexity.value)
    assert perplexity.direction == logarithm.direction == "lower"


def test_aggregates_weighted_and_brier_match_formulas(tmp_path):
    logged = [([-4, 2], [0, "[0.75 0.25]"]), ([-20, 4], [0, [0, 1]])]
    path = tmp_path / "samples.jsonl"
    path.touch()
    rows = (
        {"doc_id": n, "doc": {"n": n}, "resps": [], "brier_score": brier}
        | {"word_perplexity": pair, "bits_per_byte": pair}
        for n, (pair, brier) in enumerate(logged)
    )
    rewrite_rows(path, lambda _: rows)
    actual = get_metric_values(load_run(path))
    assert actual["word_perplexity,none"] == pytest.approx(math.exp(4))
    assert actual["bits_per_byte,none"] == pytest.approx(4 / math.log(2))
    assert actual["brier_score,none"] == (0.125 + 2) / 2


@pytest.mark.parametrize(
    ("output", "references", "sentence", "corpus"),
    [
        (
            "It costs $1,000.50 (net), 5-6 days &amp; more.",
            ["It costs $1,000.50, in 5-6 days & more."],
            58.282339541526554,
            58.282339541526554,
        ),
        ("the cat sat", ["a cat sat down", "the cat"], 79.37005259841003, 0),
        ("", ["x"], 0, 0),
    ],
)
def test_bleu_sample_texts_match_sacrebleu(output, references, sentence, corpus):
    statistics = bleu.compute_statistics(output, references)
    actual = bleu.compute_score(statistics, is_sentence=True), bleu.compute_score(statistics)
    assert actual == pytest.approx((sentence, corpus))


def test_aggregate_without_case_scores_is_gated(run_copy):
    def load_with_ter(ter):
        def transform(document):
            document["results"]["bike_reply"]["ter,none"] = ter

        return load_run(edit_results(run_copy, transform))

    def add_ter(rows):
        return [row | {"ter": row["bleu"], "metrics": ["bleu", "ter"]} for row in rows]

    rewrite_rows(find_file(run_copy, "samples_bike_reply"), add_ter)
    assert not gate(load_with_ter(60), load_with_ter(20)).passed
    assert gate(load_with_ter(20), load_with_ter(60)).passed
    with pytest.raises(InputError, match="over the whole task"):
        load_run(find_file(run_copy, "samples_bike_reply"))


def test_results_file_without_samples_gives_aggregates_and_note(tmp_path):
    conversion = convert(copy_results_file("baseline", tmp_path))
    baseline = conversion.artifact
    assert baseline.cases is None
    assert "No samples are beside it" in conversion.notes[0]
    assert get_metric_values(baseline)["bike_cloze/perplexity,none"] == pytest.approx(2.799198)
    assert gate(baseline, baseline).passed
    assert not gate(load_run(copy_results_file("regressed", tmp_path)), baseline).passed


@pytest.mark.parametrize("metric", ["bike_reply/bleu,none", "bike_cloze/perplexity,none"])
def test_gate_aggregate_only_baseline_checks_run_with_samples(metric, tmp_path):
    baseline = load_run(copy_results_file("baseline", tmp_path), ConvertOptions(metrics=[metric]))
    assert gate(load_run(RUNS / "baseline"), baseline).passed
    assert not gate(load_run(RUNS / "regressed"), baseline).passed


def test_gate_limited_run_without_samples_blocks(tmp_path):
    def load_limited(size):
        document = read_json(find_file(RUNS / "baseline", "results"))
        document["n-samples"]["bike_qa"]["effective"] = size
        return load_run(write_json(tmp_path / "results.json", document))

    assert not gate(load_limited(2), load_limited(500)).passed


def test_samples_embedded_in_early_format_give_same_digest(run_copy, tmp_path):
    document = read_json(find_file(run_copy, "results")) | {"samples": {}}
    for task in document["n-samples"]:
        rows = map(json.loads, find_file(run_copy, f"samples_{task}").read_text().splitlines())
        early = [{k: v for k, v in row.items() if k not in ("filter", "metrics")} for row in rows]
        document["samples"][task] = early
    saved = load_run(write_json(tmp_path / "saved.json", document))
    assert saved.digest() == load_run(run_copy).digest()


def test_samples_json_list_with_quoted_numbers_give_same_digest(run_copy, tmp_path):
    samples = find_file(run_copy, "samples_bike_qa")
    rows = map(json.loads, samples.read_text().splitlines())
    quoted = [row | {key: str(row[key]) for key in ("doc_id", "exact_match")} for row in rows]
    saved = load_run(write_json(tmp_path / "saved.json", quoted))
    assert saved.digest() == load_run(samples).digest()


def test_metric_version_changes_with_filter_but_not_function_address(run_copy):
    def get_version(step):
        def transform(document):
            document["configs"]["bike_qa"]["filter_list"][0]["filter"] = [{"function": step}]

        return load_run(edit_results(run_copy, transform)).metadata["metric_version"]

    assert (
        get_version("<function f at 0x1>")
        == get_version("<function f at 0x2f>")
        != get_version("regex")
    )


def test_filter_option_selects_scores_or_raises_input_error(run_copy):
    run = load_run(run_copy, ConvertOptions(adapter_options={"filter": "strict-match"}))
    scores = [name for name, column in run.cases.columns.items() if column.role == "score"]
    assert scores == ["bike_qa/exact_match,strict-match"]
    with pytest.raises(InputError, match="no task has the filter"):
        load_run(run_copy, ConvertOptions(adapter_options={"filter": "strict"}))


@pytest.mark.parametrize(
    ("transform", "cause"),
    [
        (lambda rows: rows[:-1], "15 of 16 documents"),
        (lambda rows: rows[:16], "0 of 16 documents"),
        (lambda rows: rows + rows[:1], "twice"),
        (lambda rows: [row | {"exact_match": 1} for row in rows], "results file has 0.6875"),
        (lambda rows: [{"note": "x"}], "not a sample"),
    ],
)
def test_samples_inconsistent_with_results_raise_input_error(run_copy, transform, cause):
    rewrite_rows(find_file(run_copy, "samples_bike_qa"), transform)
    with pytest.raises(InputError, match=cause):
        load_run(run_copy)


def test_samples_file_missing_raises_input_error(run_copy):
    find_file(run_copy, "samples_bike_qa").unlink()
    with pytest.raises(InputError, match="samples_bike_qa"):
        load_run(run_copy)


def test_directory_with_two_runs_raises_input_error(run_copy):
    shutil.copytree(RUNS / "rerun", run_copy, dirs_exist_ok=True)
    with pytest.raises(InputError, match="2 runs"):
        load_run(run_copy)


def test_details_errored_run_contain_texts_and_errors():
    run = load_run(RUNS / "errored")
    ids = dict(zip(run.cases.label, run.cases.id, strict=True))
    details = case_details(run, ConvertOptions(), [(case_id, None) for case_id in ids.values()])
    answer, choice = details[ids["bike_qa doc 0"], None], details[ids["bike_choice doc 0"], None]
    assert "How many minutes are free" in answer.input
    assert (answer.expected, answer.actual[-7:]) == ("30", "#### 30")
    assert answer.reasons[1] == "The filter strict-match extracted: 30"
    assert (choice.expected, choice.actual, len(choice.reasons)) == ("30", "30", 3)
    assert details[ids["bike_qa doc 2"], None].error == "The model gave no text."
    assert "bike_qa:2" in run.cases.origins.native_id


def test_trusted_ref_results_file_ignores_working_tree_samples(run_copy, cli):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    for arguments in (["init", "-q"], ["add", "."], [*identity, "commit", "-qm", "Add a run"]):
        subprocess.run(["git", *arguments], check=True)
    regressed = find_file(RUNS / "regressed", "results")
    command = ("gate", regressed, "-b", find_file(run_copy, "results"), "--trusted-ref", "HEAD")
    rejected = cli(*command)
    assert (rejected.code, "cannot be read from a git ref" in rejected.err) == (2, True)
    assert cli(*command, "--option", "samples=ignore").code == 1
