"""Compares our aggregates with the current evaluators'. Run it with `nox -s evaluators`."""

import json
import math
import shutil
import subprocess
import sys
from pathlib import Path

from environment import SCRIPT_DIRECTORY, install, read_code_blocks, run_offline

from evalforge_core import load_run


def run_promptfoo(bin_directory, directory):
    for name in ("promptfooconfig.yaml", "provider.cjs"):
        shutil.copy(SCRIPT_DIRECTORY / name, directory)
    run_offline(
        read_code_blocks("promptfoo")[0],
        bin_directory,
        directory,
        PROMPTFOO_FAILED_TEST_EXIT_CODE="0",
    )
    document = json.loads((directory / "results.json").read_text())
    stats, columns = (
        document["results"]["stats"],
        [c["metrics"] for c in document["results"]["prompts"]],
    )
    rows = stats["successes"] + stats["failures"] + stats["errors"]

    def sum_metric(key, name=None):
        return sum(column[key][name] if name else column[key] for column in columns)

    named = {
        n: sum_metric("namedScores", n) / sum_metric("namedScoreWeights", n)
        for n in ("accuracy", "length")
    }
    return document["metadata"]["promptfooVersion"], named | {
        "promptfoo_pass_rate": stats["successes"] / rows,
        "promptfoo_mean_score": sum_metric("score") / rows,
        "error_rate": stats["errors"] / rows,
        "latency_ms": sum_metric("totalLatencyMs") / rows,
        "total_cost_usd": sum_metric("cost"),
        "input_tokens": stats["tokenUsage"]["prompt"],
        "doubled": sum_metric("namedScores", "doubled") / len(columns),
    }


def run_python_evaluator(name, bin_directory, directory):
    python = bin_directory / "python"
    script = [python, SCRIPT_DIRECTORY / f"run_{name}.py", read_code_blocks(name)[0]]
    run_offline(script, bin_directory, directory, DEEPEVAL_RESULTS_FOLDER="runs")
    version_script = f"import importlib.metadata as m; print(m.version('{name}'))"
    version = subprocess.check_output([python, "-c", version_script], text=True).strip()
    return version, json.loads((directory / "expected.json").read_text())


def has_drifted(name, root):
    bin_directory, directory = install(name, root), root / name
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir(parents=True)
    version, expected = (
        run_promptfoo(bin_directory, directory)
        if name == "promptfoo"
        else run_python_evaluator(name, bin_directory, directory)
    )
    drifted = False
    for export in sorted(directory.glob("results*.json")):
        actual = {key: metric.value for key, metric in load_run(export).metrics.items()}
        mismatches = {
            m: (actual.get(m), v)
            for m, v in expected.items()
            if not math.isclose(actual.get(m, math.nan), v)
        }
        print(
            f"{name} {version}, {export.name}: {len(mismatches)} of {len(expected)} metrics differ"
        )
        for metric, (actual_value, expected_value) in mismatches.items():
            print(f"  {metric}: got {actual_value}, expected {expected_value}")
            drifted = True
    return drifted


if __name__ == "__main__":
    work_directory, *names = sys.argv[1:]
    selected = [name for name in ("promptfoo", "ragas", "deepeval") if name in names or not names]
    results = [has_drifted(name, Path(work_directory).resolve()) for name in selected]
    sys.exit(any(results))
