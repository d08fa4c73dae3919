"""File formats, encodings and separators of tables."""

import pytest

from evalforge_core import ConvertOptions, InputError, convert, load_run
from support import EXPORTS, get_metric_values
from support.damage import pack_zip, unpack_zip

CLEAN = "id,question,score,verdict\na,Why é?,0.5,pass\nb,How?,,fail\nc,When?,1,pass\n"


@pytest.fixture
def table(tmp_path):
    def read(text, encoding="utf-8", name="table.csv", **options):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_run(tmp_path / name, ConvertOptions(**options))

    return read


def test_csv_clean_table_yields_metrics_and_labels(table):
    run = table(CLEAN)
    assert get_metric_values(run) == {
        "score": 0.75,
        "verdict": 2 / 3,
        "test_cases": 3,
        "result_rows": 3,
    }
    assert (run.metrics["score"].direction, run.metrics["verdict"].direction) == (
        "neutral",
        "higher",
    )
    assert (sorted(run.cases.label), run.get_column("score").missing_count) == (["a", "b", "c"], 1)


EQUIVALENT_FORMATS = {
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "stated separator": "sep=;\n" + CLEAN.replace(",", ";"),
    "title and semicolons": "Results, March\n\n" + CLEAN.replace(",", ";").replace("0.5", "0,5"),
    "title and tabs": "Results\n" + CLEAN.replace(",", "\t"),
    "quoted decimal comma": CLEAN.replace("0.5", '"0,5"'),
    "percent": CLEAN.replace("0.5", "50 %"),
    "header case and spaces": CLEAN.replace(
        "id,question,score,verdict", " ID , Question ,Score,VERDICT"
    ),
    "title": "Evaluation results, March\n\n" + CLEAN,
    "padded title": "Results,,,\nExported,2027,,\n,,,\n" + CLEAN,
    "empty rows": CLEAN.replace("\nb", "\n\n,,,\n , ,-,-\nb") + ",,,\n\n",
    "not available": CLEAN.replace(",,", ",N/A,"),
    "label case": CLEAN.replace("pass", " PASS"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "repeated header": CLEAN.replace("\nb", "\nid,question,score,verdict\nb"),
    "a row of averages": CLEAN + "Average,N/A,0.75,67%\n",
    "a word for a missing score": CLEAN.replace(",,", ",Error: 429 for key sk-1,"),
    "no last newline": CLEAN.rstrip(),
    "decomposed accent": CLEAN.replace("é", "e\u0301").replace("Why ", "Why\xa0"),
    "very long cell": CLEAN.replace("verdict", "verdict,response")
    .replace("pass", "pass," + "x" * 2_000_000)
    .replace("fail", "fail,"),
}


@pytest.mark.parametrize("name", EQUIVALENT_FORMATS)
def test_csv_equivalent_format_yields_same_run(name, table):
    assert table(EQUIVALENT_FORMATS[name]) == table(CLEAN)


@pytest.mark.parametrize(
    "text",
    [
        "score\n" + "0,5\n" * 30,
        "id;score;cost, USD\na;0,5;1\nb;0,5;2\n",
        "id\tcontexts\tscore\n" + "a\t['x', 'y', 'z']\t0.5\n" * 3,
    ],
    ids=["one column", "comma in header", "unquoted lists"],
)
def test_separator_commas_in_cells_are_not_split(text, table):
    assert get_metric_values(table(text))["score"] == 0.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le"])
def test_csv_unicode_encoding_yields_same_run(encoding, table):
    assert table(CLEAN, encoding) == table(CLEAN)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (CLEAN.replace(",,", ",unsure,"), "line 3, column `score`: .* text `unsure`"),
        (CLEAN.replace(",,", ",Bad key sk-1,"), "holds text that is no score"),
        (CLEAN.replace("fail", "partial"), "text `partial`"),
        (CLEAN.replace("0.5", '"1,234"'), "decimal mark or a thousands separator"),
        (CLEAN.replace("0.5", "0,5"), "line 2: the row has 5 cells"),
        (CLEAN[:-8], "line 4: the row has 2 cells"),
        (CLEAN + 'd,"cut', "truncated"),
        (CLEAN.replace("verdict", "Score"), "2 columns are named `score`"),
        (CLEAN + "Average,N/A,0.25,\n", "looks like a summary"),
        (CLEAN.partition("\n")[2], "no header row"),
        ("id,score\n", "no result rows"),
        ("id,answer\na,yes indeed\n", "none of its 2 columns holds scores"),
        ("id,score,latency_ms\na,1,337 ms\n", "text `337 ms`"),
    ],
)
def test_csv_invalid_content_raises_with_cause(text, message, table):
    with pytest.raises(InputError, match=message):
        table(text)


def test_csv_legacy_code_page_raises(table):
    with pytest.raises(InputError, match="legacy code page"):
        table(CLEAN, "cp1252")


@pytest.mark.parametrize(
    ("cells", "mean"),
    [
        ("1,250|0,75", 1),
        ("1,250|0.5", 625.25),
        ("1.250|0,5", 625.25),
        ("1.250|0.75", 1),
        ("1.234,5|0,5", 617.5),
    ],
)
def test_cells_ambiguous_number_uses_column_decimal_mark(cells, mean, table):
    first, second = cells.split("|")
    assert get_metric_values(table(f"id;score\na;{first}\nb;{second}\n"))["score"] == mean


def test_notes_ignored_columns_are_listed(tmp_path):
    (tmp_path / "t.csv").write_text(
        "id,My Score,mood,user_id,answer\na,1,calm,7,1\nb,0,tense,8,0.5\n"
    )
    conversion = convert(tmp_path / "t.csv")
    assert "My Score" in conversion.artifact.metrics
    assert conversion.notes == ["Columns not taken as scores: `mood`, `user_id`, `answer`."]


def test_empty_row_in_score_only_table_counts_as_missing(table):
    assert table("a,b\n1,1\n,\n0,1\n").get_column("a").missing_count == 1


def test_identity_class_labels_alone_are_ignored(table):
    assert get_metric_values(table("target,score\ncat,1\ncat,0\n"))["test_cases"] == 2


def test_id_column_blank_cell_raises(table):
    with pytest.raises(InputError, match="row 2: the id `id` is blank"):
        table(CLEAN.replace("\nb", "\n"), id_column="id")


def test_json_absent_score_counts_as_missing(table):
    rows = '[{"id": 1, "scores": {"q": 1}}, {"id": 2, "scores": {}, "late": true}]'
    run = table(rows, name="t.json")
    assert [run.get_column(name).missing_count for name in ("q", "late")] == [1, 1]


def test_case_ids_in_csv_and_json_are_equal(table):
    as_json = '[{"input": 42, "reference": ["it\'s", "a\\nb"], "q": 1}]'
    as_csv = 'input,reference,q\n42.0,"[""it\'s"" \'a\\nb\']",1\n'
    assert table(as_json, name="t.json", adapter="table") == table(as_csv)


def test_workbook_several_sheets_requires_option(tmp_path):
    members = unpack_zip((EXPORTS / "ragas/baseline.xlsx").read_bytes())
    second = b'<sheet name="Other" sheetId="2" r:id="rId1"/></sheets>'
    members["xl/workbook.xml"] = members["xl/workbook.xml"].replace(b"</sheets>", second)
    (tmp_path / "two.xlsx").write_bytes(pack_zip(members))
    with pytest.raises(InputError, match="--option sheet=NAME"):
        load_run(tmp_path / "two.xlsx")
    selected = load_run(tmp_path / "two.xlsx", ConvertOptions(adapter_options={"sheet": "Other"}))
    assert get_metric_values(selected)["test_cases"] == 30


def test_identity_same_question_is_split_by_id(table):
    assert (
        get_metric_values(table("id,question,q\na,Sum up,1\nb,Sum up,0\nb,Sum up,1\n"))[
            "test_cases"
        ]
        == 2
    )


@pytest.mark.parametrize(
    ("column", "period", "cases"), [("label_id", 20, 40), ("group_id", 2, 40), ("doc_id", 20, 20)]
)
def test_identity_id_column_must_identify_cases(column, period, cases, table):
    rows = "".join(f"{n % period},1\n" for n in range(40))
    assert get_metric_values(table(f"{column},q\n{rows}"))["test_cases"] == cases


def test_metrics_verdicts_under_any_name_are_scores(table):
    run = table("id,completion,on_time,up_to_date,created_at\na,pass,pass,pass,17\n")
    assert {n: column.role for n, column in run.cases.columns.items()} == dict.fromkeys(
        ("completion", "on_time", "up_to_date"), "score"
    )


def test_metrics_conventional_name_with_text_raises(table):
    with pytest.raises(InputError, match="text `great`"):
        table("id,q,answer_correctness\na,1,great\n")


def test_json_score_object_with_reason_yields_score(table):
    rows = '[{"id": 1, "scores": {"q": {"score": 0.5, "reason": "why"}}}]'
    assert get_metric_values(table(rows, name="t.json", adapter="table"))["q"] == 0.5


def test_variants_models_require_shared_cases(table):
    assert table("question,model,q\nWhy?,big,1\nWhy?,small,0\n").get_column("q").by_variant == {
        "big": 1,
        "small": 0,
    }
    assert table("question,model,q\nWhy?,big,1\nHow?,small,0\n").cases.variants == []


def test_range_rounding_error_above_one_is_clamped(table):
    assert (column := table("id,q\na,1.0000000000000002\nb,\n").get_column("q")).range == [0, 1]
    assert set(column.values) == {1, None}
    assert table("id,q\na,1.01\n").get_column("q").range is None


def test_identity_shared_input_in_many_rows_uses_position(table):
    assert table("question,q\n" + "Sum up,1\n" * 11).cases.id_source == "position"
    assert get_metric_values(table("question,q\n" + "Sum up,1\n" * 3))["test_cases"] == 1
