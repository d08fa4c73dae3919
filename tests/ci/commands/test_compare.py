"""`evalforge compare` and its files."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from evalforge_ci.side_by_side import render
from evalforge_core import SideBySide, compare_runs
from support import EXPORTS, ROOT, build_run, chromium, read_json, write_json
from support.docs import read_code_blocks

MODELS = ROOT / "examples/models"
FILES = {"json": "out.json", "markdown": "out.md", "html": "out.html"}
NON_RUN_FILES = ("expected.json", "errored_cli.jsonl")
FLAGS = [word for name, path in FILES.items() for word in (f"--{name}", path)]


def test_compare_all_formats_contain_result(cli):
    code, out, _ = cli("compare", MODELS, *FLAGS)
    assert (code, out.startswith("Result: large and medium are tied")) == (0, True)
    assert SideBySide.model_validate(read_json("out.json")).choice == "medium"
    assert "| `small` | 50% behind | $0.0002 |" in Path("out.md").read_text()
    assert Path("out.html").read_text(encoding="utf-8").count("<circle") == 3


def test_compare_stale_reports_are_replaced_or_removed_on_failure(cli):
    shutil.copytree(MODELS, ".", dirs_exist_ok=True)
    first = cli("compare", ".", *FLAGS)
    assert cli("compare", ".") == cli("compare", ".", *FLAGS) == first
    assert len(list(Path().iterdir())) == 6
    assert cli("compare", "large.csv", "absent.csv", *FLAGS).code == 2
    assert sorted(path.suffix for path in Path().iterdir()) == [".csv"] * 3


def test_compare_output_at_input_path_is_rejected(cli):
    shutil.copytree(MODELS, "runs")
    assert cli("compare", "runs", "--json", "runs/small.csv").code == 2
    assert Path("runs/small.csv").read_bytes() == (MODELS / "small.csv").read_bytes()


@pytest.mark.parametrize("evaluator", ["braintrust", "inspect", "langsmith", "junit-xml", "mlflow"])
def test_compare_real_exports_exits_0(evaluator, cli):
    runs = [path for path in (EXPORTS / evaluator).iterdir() if path.name not in NON_RUN_FILES]
    code, _, err = cli("compare", *runs, *FLAGS)
    assert code == 0, err
    assert len(read_json("out.json")["runs"]) >= len(runs)


def test_compare_export_with_baseline_reuses_stored_options(cli):
    assert cli("init", MODELS / "large.csv", "--id-column", "id").code == 0
    assert cli("compare", "evalforge-baseline.json", MODELS / "small.csv", *FLAGS).code == 0
    comparison = read_json("out.json")
    assert (comparison["choice"], comparison["scores"][0]["shared_cases"]) == (
        "evalforge-baseline",
        24,
    )


def test_compare_same_named_summaries_get_distinct_names_and_per_case_cost(cli):
    for name, score, cost in (("a", 0.8, 2.0), ("b", 0.9, 5.0)):
        Path(name).mkdir()
        metrics = {"accuracy": score, "test_cases": 100, "total_cost_usd": cost}
        write_json(Path(name, "summary.json"), metrics)
    assert cli("compare", "a", "b", *FLAGS).out.startswith("Result: b leads on accuracy.")
    assert read_json("out.json")["cost"]["values"] == [0.02, 0.05]


def test_compare_several_directories_pools_reruns(cli):
    for name in ("large", "small"):
        Path(name).mkdir()
        for index in range(3):
            shutil.copy(MODELS / f"{name}.csv", f"{name}/run-{index}.csv")
    assert cli("compare", "large/", "small/", *FLAGS).out.startswith("Result: large is the best")
    comparison = read_json("out.json")
    assert [(run["name"], run["cases"]) for run in comparison["runs"]] == [
        ("large", 24),
        ("small", 24),
    ]
    assert comparison["cost"]["values"] == pytest.approx([0.0042, 0.0002], abs=1e-4)
    assert comparison["latency"]["values"] == pytest.approx([1900, 306], rel=0.05)
    assert comparison["differing_cases"][0]["results"] == ["passed 3 of 3", "failed 3 of 3"]


def test_compare_directory_of_different_variants_is_not_pooled(cli):
    Path("models").mkdir()
    for name in ("a", "b"):
        Path(f"models/{name}.csv").write_text(f"id,model,correct\nx,{name},1\ny,{name},0\n")
    shutil.copy(EXPORTS / "promptfoo/matrix-2x2.json", "models")
    code, _, err = cli("compare", "models", MODELS / "large.csv", *FLAGS)
    assert (code, "not pooled" in err, len(read_json("out.json")["runs"])) == (0, True, 7)


def test_compare_mistyped_metric_suggests_name(cli):
    code, _, err = cli("compare", MODELS, "--lower", "corect")
    assert (code, "Did you mean `correct`" in err) == (2, True)


def test_render_user_text_is_escaped():
    name = "<script>x</script>|\n::error::\x1b[31m"
    ids = [name + str(n) for n in range(9)]
    comparison = compare_runs(
        {name: build_run({name: [1.0] * 9}, ids=ids), "b": build_run({name: [0.0] * 9}, ids=ids)}
    )
    texts = {form: render(comparison, form) for form in ("terminal", "markdown", "html")}
    assert all("script" in t and "\x1b" not in t and "::error" not in t for t in texts.values())
    assert "<script" not in texts["html"]


def test_command_import_does_not_load_comparison():
    script = (
        "import sys, evalforge_ci.commands.gate, evalforge_ci.commands.compare; print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert "evalforge_core.api.gate" in loaded
    assert "side_by_side" not in loaded
    assert "evalforge_core.comparison" not in loaded


def test_render_documented_example_runs(monkeypatch):
    monkeypatch.chdir(ROOT)
    names = {}
    exec(read_code_blocks(ROOT / "docs/compare.md", "python")[0], names)
    assert "Quality against cost" in names["page"]


COUNT_OVERFLOWING_ELEMENTS = """
[...document.querySelectorAll(".chart text, .chart circle")].filter(mark => {
  const box = mark.getBoundingClientRect(), card = mark.closest(".chart").getBoundingClientRect();
  return box.left < card.left || box.right > card.right || box.top < card.top
}).length"""
COUNT_OVERLAPPING_LABELS = """
[...document.querySelectorAll(".chart text")].filter(label => {
  const a = label.getBoundingClientRect();
  return [...label.closest("svg").querySelectorAll("text, circle")].some(other => {
    const b = other.getBoundingClientRect();
    return other != label && a.left < b.right && b.left < a.right && a.top < b.bottom
      && b.top < a.bottom
  })
}).length"""
COUNT_CLIPPED_CELLS = """
[...document.querySelectorAll(".scroll, td")].filter(e => e.scrollWidth > e.clientWidth).length"""


def test_html_with_or_without_costs_fits_mobile_viewport(cli, tmp_path):
    if not (executable := chromium.find_executable()):
        pytest.skip("Chromium is not on PATH")
    unpriced = [
        EXPORTS / f"ragas/{name}.records.json" for name in ("baseline", "candidate_regressed")
    ]
    Path("many").mkdir()
    for index in range(14):
        rows = (f"c{n},{int(n > index % 3)},{(index + 1) / 2e5:f}\n" for n in range(20))
        path = Path(f"many/a-long-model-name-2026-{index}.csv")
        path.write_text("id,correct,cost_usd\n" + "".join(rows))
    priced = [MODELS], [EXPORTS / "promptfoo/matrix-2x2.json"], ["many"]
    pages = [*(("Quality against cost", runs) for runs in priced), ("Quality", unpriced)]
    browser = chromium.Browser(executable, tmp_path / "profile")
    try:
        for title, runs in pages:
            assert cli("compare", *runs, "--html", "out.html").code == 0
            browser.open_file(tmp_path / "out.html", width=390)
            assert browser.get_visible_texts("#plots h2") == [title]
            assert browser.evaluate("document.documentElement.scrollWidth") == 390
            assert browser.evaluate(COUNT_OVERFLOWING_ELEMENTS) == 0
            assert browser.evaluate(COUNT_OVERLAPPING_LABELS) == 0
            assert browser.evaluate(COUNT_CLIPPED_CELLS) == 0
            assert not browser.get_events("Log.entryAdded")
    finally:
        browser.close()
