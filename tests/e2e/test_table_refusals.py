"""Tables that could hide a regression are refused, with an option that settles them."""

import re
import shlex
import uuid
from pathlib import Path

import pytest

OLD_ROWS = [f"c{n},1" for n in range(20)]
FAILING_ROWS = [f"c{n},{int(n >= 10)}" for n in range(20)]


def write_table(name, header, rows):
    Path(name).write_text("\n".join([header, *rows, ""]))


def list_advised_arguments(result):
    return [shlex.split(text) for text in re.findall(r"`(--option [^`]+)`", result.err)]


@pytest.fixture(params=["stored", "export"])
def run_gate(cli, request):
    def gate_new_file(*arguments):
        if request.param == "export":
            return cli("gate", "new.csv", "-b", "old.csv", *arguments)
        if not Path("evalforge-baseline.json").exists():
            assert cli("init", "old.csv").code == 0
        return cli("gate", "new.csv", *arguments)

    return gate_new_file


@pytest.mark.parametrize("rows", [OLD_ROWS + FAILING_ROWS, FAILING_ROWS + OLD_ROWS])
def test_log_without_run_column_is_refused(run_gate, rows):
    write_table("old.csv", "id,correct", OLD_ROWS)
    write_table("new.csv", "id,correct", rows)

    as_log, as_repeats = list_advised_arguments(run_gate())

    assert run_gate(*as_log).code == 1
    assert run_gate(*as_repeats).code != 2


def test_undated_log_needs_order_unless_appended(run_gate):
    old, new = [f"{row},aaaaaa1" for row in OLD_ROWS], [f"{row},bbbbbb2" for row in FAILING_ROWS]
    write_table("old.csv", "id,correct,commit", old)
    write_table("new.csv", "id,correct,commit", old + new)
    assert run_gate().code == 1

    write_table("new.csv", "id,correct,commit", new + old)

    assert run_gate(*list_advised_arguments(run_gate())[0]).code == 1


def test_blank_column_with_new_flags_is_refused(run_gate):
    header = "id,correct,violation"
    write_table("old.csv", header, [f"{row}," for row in OLD_ROWS])
    write_table("new.csv", header, [f"c{n},1,{'yes' * (n < 10)}" for n in range(20)])

    [ignore] = list_advised_arguments(run_gate())

    assert run_gate(*ignore).code == 0


@pytest.mark.parametrize(("before", "after"), [("GREEN", "RED"), ("kept", "dropped")])
def test_changed_word_column_is_refused(cli, before, after):
    write_table("old.csv", "id,correct,triage", [f"{row},{before}" for row in OLD_ROWS])
    write_table("new.csv", "id,correct,triage", [f"{row},{after}" for row in OLD_ROWS])

    assert cli("gate", "new.csv", "-b", "old.csv").code == 2


def test_gate_proposes_no_score_for_a_word(cli):
    write_table("old.csv", "id,correct", OLD_ROWS)
    write_table("new.csv", "id,correct,outcome", [f"{row},unacceptable" for row in OLD_ROWS])
    cli("init", "old.csv")

    assert "words=unacceptable:SCORE" in cli("gate", "new.csv").err


def write_uuid_tables(column):
    for name in ("old.csv", "new.csv"):
        rows = [f"{uuid.uuid4()},tell me about topic {n} please,1" for n in range(20)]
        write_table(name, f"id,{column},correct", rows)


def test_unique_text_replaces_random_uuid_key(run_gate):
    write_uuid_tables("text")

    assert run_gate().code == 0


def test_stored_uuid_key_names_pairing_column(cli):
    write_uuid_tables("text")
    cli("init", "old.csv", "--option", "key=id")

    assert "pair by text" in cli("gate", "new.csv").out


def test_missing_key_advice_is_not_redacted(cli):
    write_table("old.csv", "id,correct", OLD_ROWS)
    write_table("new.csv", "case_id,correct", OLD_ROWS)
    cli("init", "old.csv")

    arguments = list_advised_arguments(cli("gate", "new.csv"))[-1]

    assert arguments == ["--option", "key=none"]
    assert "is not a column" not in cli("gate", "new.csv", *arguments).err
