"""A table's mapping: how `init` settles and stores it, and how later runs are read by it."""

import io
import json
import shlex
from pathlib import Path

import pytest

from evalforge_ci.commands import table_questions
from support import read_json

BASELINE = Path("evalforge-baseline.json")


def write_table(name, header, row, count=12):
    lines = [row(n) if callable(row) else row.format(n=n) for n in range(count)]
    Path(name).write_text("\n".join([header, *lines, ""]))
    return name


def get_mapping():
    return read_json(BASELINE)["options"]["mapping"]


def run_printed_command(cli, result):
    [line] = [line for line in result.err.splitlines() if line.startswith("  evalforge init")]
    return cli(*shlex.split(line)[1:])


def test_init_shows_and_stores_mapping(cli):
    write_table("a.csv", "id,question,model,judge_model,correct,error", "c{n},Why {n}?,m,j,1,")

    assert "  judge   judge_model\n" in cli("init", "a.csv").err

    assert get_mapping() == {
        "key": ["id"],
        "input": ["question"],
        "variant": ["model"],
        "judge": ["judge_model"],
        "error": ["error"],
        "scores": {"correct": "higher"},
    }
    assert '\n  "key": ["id"],\n' in BASELINE.read_text()
    assert read_json(BASELINE)["models"] == {"model": ["m"], "judge": ["j"]}


def test_init_verdict_column_prints_commands_that_settle_it(cli):
    write_table(
        "a b.csv", "id,the label,score", lambda n: f"c{n},{'made up' if n < 2 else 'real'},1"
    )

    refused = cli("init", "a b.csv")

    assert (refused.code, BASELINE.exists()) == (2, False)
    assert run_printed_command(cli, run_printed_command(cli, refused)).code == 0
    assert get_mapping()["scores"] == {"the label": "higher", "score": "higher"}
    assert cli("gate", "a b.csv").code == 0
    assert cli("gate", write_table("b.csv", "id,the label,score", "c{n},made up,1")).code == 1


def test_init_in_terminal_applies_answers(cli, monkeypatch):
    monkeypatch.setattr(table_questions, "is_interactive", lambda: True)
    monkeypatch.setattr("sys.stdin", io.StringIO("\n9\n2\n2\n"))

    assert cli("init", write_table("a.csv", "id,label,score", "c{n},cat,1")).code == 0

    assert get_mapping() == {"key": ["id"], "scores": {"score": "lower"}, "ignore": ["label"]}


@pytest.mark.parametrize(
    ("header", "row", "expected"),
    [
        ("name,correct", "c{n},1", "key column `id` is missing"),
        ("id,model,correct", lambda n: f"c{n // 2},m{n % 2},1", "variant=model"),
    ],
)
def test_gate_file_that_does_not_fit_is_refused(cli, header, row, expected):
    cli("init", write_table("a.csv", "id,correct", "c{n},1"))

    result = cli("gate", write_table("b.csv", header, row))

    assert result.code == 2
    assert expected in result.err


def test_gate_added_input_column_keeps_pairing(cli):
    write_table("a.csv", "id,correct", "c{n},1")
    write_table("b.csv", "id,query,correct", "c{n},SELECT {n},1")

    assert cli("gate", "b.csv", "-b", "a.csv").code == 0


def test_accept_adds_score_column_to_mapping(cli):
    cli("init", write_table("a.csv", "id,correct", "c{n},1"))

    assert cli("accept", write_table("b.csv", "id,correct,recall", "c{n},1,0.5")).code == 0

    assert get_mapping()["scores"] == {"correct": "higher", "recall": "higher"}


def test_gate_edited_direction_applies(cli):
    cli("init", write_table("a.csv", "id,tone", "c{n},0.5"))
    BASELINE.write_text(BASELINE.read_text().replace('"tone": "neutral"', '"tone": "higher"'))

    assert cli("gate", write_table("b.csv", "id,tone", "c{n},0.9"), "-b", BASELINE).code == 0


def test_gate_recheck_of_one_row_uses_composite_key(cli):
    def format_row(n, is_correct=True):
        return f"s{n // 7},c{n % 7 + 5 * (n // 7)},{int(is_correct)}"

    cli("init", write_table("a.csv", "suite,case,correct", format_row))
    write_table("b.csv", "suite,case,correct", lambda n: format_row(n, n != 5))
    write_table("recheck.csv", "suite,case,correct", "s0,c5,1", 1)

    assert get_mapping()["key"] == ["suite", "case"]
    assert "is ignored" not in "".join(cli("gate", "b.csv", "--recheck", "recheck.csv")[1:])


@pytest.mark.parametrize("is_newest_first", [False, True])
def test_gate_log_reads_latest_commit(cli, is_newest_first):
    def format_row(n):
        run = 4 - n // 6 if is_newest_first else n // 6
        return f"2030-01-0{run + 1},abc{run},c{n % 6},{int(run < 4)}"

    cli("init", write_table("a.csv", "date,commit,id,correct", "2030-01-01,abc0,c{n},1", 6))

    result = cli("gate", write_table("b.csv", "date,commit,id,correct", format_row, 30))

    assert result.code == 1
    assert "24 rows of earlier runs" in result.err


def test_gate_file_that_only_grew_is_refused(cli):
    def format_row(n):
        return f"2030-01-01T0{n // 6}:00,c{n % 6},{int(n < 48)}"

    write_table("a.csv", "timestamp,id,correct", format_row, 48)
    write_table("b.csv", "timestamp,id,correct", format_row, 54)

    assert "run=last" in cli("gate", "b.csv", "-b", "a.csv").err
    assert cli("gate", "b.csv", "-b", "a.csv", "--option", "run=last").code == 1


@pytest.mark.parametrize("suffix", ["json", "csv"])
@pytest.mark.parametrize(("value", "expected"), [(0.2, 0), (0.8, 1)])
def test_gate_policy_direction_replaces_inferred_one(cli, suffix, value, expected):
    for name, score in (("a", 0.5), ("b", value)):
        Path(f"{name}.json").write_text(json.dumps({"similarity": score}))
        write_table(f"{name}.csv", "id,similarity", f"c{{n}},{score}")
    check = {"id": "s", "metric": "similarity", "op": "no_regression", "value": 0.02}
    Path("p.json").write_text(json.dumps({"checks": [check | {"direction": "lower"}]}))

    assert cli("gate", f"b.{suffix}", "-b", f"a.{suffix}", "-p", "p.json").code == expected


def test_words_advice_pasted_unchanged_is_refused(cli):
    write_table("a.csv", "id,grade", lambda n: f"c{n},{'superb' if n else 'meagre'}")

    option = cli("init", "a.csv").err.partition("`--option ")[2].partition("`")[0]

    assert option == "words=meagre:SCORE,superb:SCORE"
    assert (cli("init", "a.csv", "--option", option).code, BASELINE.exists()) == (2, False)


def test_defect_count_is_gated_and_other_counts_are_listed(cli):
    header = "id,correct,n_missed_facts,n_sources"

    result = cli("init", write_table("a.csv", header, "c{n},1,0,3"))

    assert "built-in policy: `n_sources`." in result.err
    worse = write_table("b.csv", header, "c{n},1,4,3")
    assert cli("gate", worse).code == 1
    assert run_printed_command(cli, result).code == 0
    assert get_mapping()["scores"] == {"correct": "higher", "n_missed_facts": "lower"}
    assert cli("gate", worse).code == 1


def test_direction_question_offers_to_ignore_column(cli):
    result = cli("init", write_table("a.csv", "id,correct,guess,rank", "c{n},1,{n},2"))

    assert "If it is no score: --option ignore=guess\n" in result.err
    assert "--higher guess --lower rank\n" in result.err
    assert cli("init", "a.csv", "--force", "--option", "ignore=guess,rank").code == 0
    assert get_mapping()["scores"] == {"correct": "higher"}


def test_two_id_columns_form_key(cli):
    header, rows = "prompt_id,rule_id,passed", [f"p{n // 3},r{n % 3},1" for n in range(8)]
    rows = [f"{row},{model}" for model in ("a", "b", "c") for row in rows]

    cli("init", write_table("a.csv", f"{header},model", rows.__getitem__, len(rows)))

    assert (get_mapping()["key"], get_mapping()["variant"]) == (["prompt_id", "rule_id"], ["model"])


@pytest.mark.parametrize("column", ["name", "corpus"])
def test_rows_of_means_become_variants_by_printed_command(cli, column):
    header = f"{column},accuracy"
    result = cli("init", write_table("a.csv", header, lambda n: f"s{n},0.{5 + 3 * n}", 2))

    assert run_printed_command(cli, result).code == 0

    assert (get_mapping()["variant"], get_mapping()["aggregates"]) == ([column], True)
    assert cli("gate", "a.csv").code == 0
    assert cli("gate", write_table("b.csv", header, lambda n: f"s{n},0.{8 - 3 * n}", 2)).code == 1


def test_printed_command_sets_direction_for_rows_of_means(cli):
    result = cli("init", write_table("a.csv", "model,style", "m{n},0.5", 2))

    settled = run_printed_command(cli, result)

    assert (settled.code, "is unknown" in settled.err) == (0, False)
    assert cli("gate", write_table("b.csv", "model,style", "m{n},0.9", 2)).code == 0
    assert cli("gate", write_table("c.csv", "model,style", "m{n},0.1", 2)).code == 1


def test_unique_column_in_key_is_asked_about(cli):
    write_table("a.csv", "id,path,passed", lambda n: f"c{max(n, 2)},out-{n}x,1")

    assert "If they are repeats: --id-column id\n" in cli("init", "a.csv").err
    assert "repeats:" not in cli("init", "a.csv", "--force", "--id-column", "id").err
    assert get_mapping()["key"] == ["id"]


def test_spaces_separate_thousands(cli):
    write_table("a.csv", "id;correct;latency_ms", "c{n};1;1 200,5")

    cli("convert", "a.csv", "-o", "a.json")

    assert read_json(Path("a.json"))["metrics"]["latency_ms"]["value"] == 1200.5


def test_history_shows_cost_once(cli):
    cli("record", write_table("a.csv", "id,correct,cost_usd", "c{n},1,0.02"))

    output = cli("history").out

    assert (output.count("cost_usd"), output.count("total_cost_usd")) == (1, 1)
