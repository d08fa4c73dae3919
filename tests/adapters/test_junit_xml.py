import tracemalloc
from xml.etree import ElementTree

import pytest

from evalforge_core import (
    ConvertOptions,
    InputError,
    Plugins,
    case_details,
    convert,
    gate,
    load_run,
)
from evalforge_core.testing import AdapterContract
from support import (
    EXPORTS,
    build_policy,
    get_metric_values,
    read_expected_metrics,
)

REPORTS = EXPORTS / "junit-xml"
FAILURE, ERROR, SKIP = '<failure message="no"/>', '<error message="down"/>', "<skipped/>"


def build_case(name, outcome="", *recorded, **named):
    pairs = [*recorded, *named.items()]
    properties = "".join(f'<property name="{key}" value="{value}"/>' for key, value in pairs)
    body = f"<properties>{properties}</properties>{outcome}"
    return f'<testcase classname="tests.test_bot" name="{name}">{body}</testcase>'


def build_suite(*cases, attributes='name="pytest"'):
    return f"<testsuite {attributes}>{''.join(cases)}</testsuite>"


@pytest.fixture
def load_report(tmp_path):
    def load(text, encoding="utf-8", **options):
        (tmp_path / "report.xml").write_text(text, encoding=encoding)
        return load_run(tmp_path / "report.xml", ConvertOptions(**options))

    return load


def get_scores(run, metric):
    names = (label.rpartition("::")[2] for label in run.cases.label)
    return dict(zip(names, run.cases.columns[metric].values, strict=True))


class TestContract(AdapterContract):
    adapter = "junit-xml"
    samples = sorted(REPORTS.glob("*.xml"))
    foreign = tuple(path for path in EXPORTS.glob("*/*.*") if path.suffix != ".xml")

    def reordered(self, path):
        root = ElementTree.parse(path).getroot()
        # Attempts at one test keep their order.
        root[0][:] = sorted(root[0], key=lambda test: test.get("name"), reverse=True)
        return ElementTree.tostring(root)


@pytest.mark.parametrize(("name", "reference"), read_expected_metrics("junit-xml").items())
def test_outcome_counts_real_reports_match_pytest(name, reference):
    actual = get_metric_values(load_run(REPORTS / name))
    counts = {
        f"junit_{key}".replace("error", "errored"): n for key, n in reference["metrics"].items()
    }
    assert {key: actual[key] for key in counts} == counts
    assert actual["test_cases"] == actual["result_rows"] == reference["cases"]


@pytest.mark.parametrize(
    ("name", "passes"), [("rerun", True), ("baseline_xdist", True), ("regressed", False)]
)
def test_gate_paired_runs_blocks_only_regression(name, passes):
    candidate, baseline = load_run(REPORTS / f"{name}.xml"), load_run(REPORTS / "baseline.xml")
    assert candidate.cases.id == baseline.cases.id
    assert gate(candidate, baseline).passed == passes


def test_scores_errored_tests_are_missing():
    run = load_run(REPORTS / "errored.xml")
    assert get_metric_values(run)["junit_pass_rate"] == 13 / 17
    assert get_metric_values(run)["error_rate"] == 2 / 18
    similarity = get_scores(run, "similarity")
    missing_ids = sorted(name[-3:-1] for name, score in similarity.items() if score is None)
    assert missing_ids == ["03", "07", "10", "14"]
    assert similarity["test_answer[bk-05]"] == 0.864
    assert similarity["test_prompt_has_no_placeholder"] == "n/a"
    assert not gate(
        run, None, build_policy({"metric": "correct", "op": "gte", "value": 0.9})
    ).passed


def test_scored_pass_rate_unscored_tests_are_excluded():
    actual = get_metric_values(load_run(REPORTS / "baseline.xml"))
    assert (actual["junit_pass_rate"], actual["junit_scored_pass_rate"]) == (15 / 18, 14 / 16)


def test_rerun_errored_last_attempt_discards_earlier_score(load_report):
    run = load_report(
        build_suite(
            build_case("t[1]", q=0.9), build_case("t[2]", q=1), build_case("t[1]", ERROR, q=0.9)
        )
    )
    assert get_scores(run, "q") == {"t[1]": None, "t[2]": 1}


def test_property_repeated_in_one_attempt_is_averaged(load_report):
    assert (
        get_metric_values(load_report(build_suite(build_case("t", "", ("q", 0), ("q", 1)))))["q"]
        == 0.5
    )


def test_duplicate_name_later_pass_keeps_failure(load_report):
    assert (
        get_metric_values(load_report(build_suite(build_case("t", FAILURE), build_case("t"))))[
            "junit_pass_rate"
        ]
        == 0.5
    )
    suites = build_suite(build_case("t")) + build_suite(build_case("t", FAILURE))
    two_suites = f"<testsuites>{suites}</testsuites>"
    assert get_metric_values(load_report(two_suites))["junit_pass_rate"] == 0.5


def test_teardown_error_after_failure_merges_into_one_test(load_report):
    run = load_report(
        build_suite(
            build_case("t", FAILURE), build_case("t", '<error message="failed on teardown with"/>')
        )
    )
    assert (get_metric_values(run)["result_rows"], get_metric_values(run)["junit_pass_rate"]) == (
        1,
        0,
    )


def build_named_cases(names, outcome=""):
    return [build_case(name, outcome) for name in names]


def test_duplicate_names_outside_pytest_are_separate_cases(load_report):
    def load(*outcomes):
        cases = (build_case("t", outcome) for outcome in outcomes)
        return load_report(build_suite(*cases, attributes='name="a.test.js"'))

    run = load("", "", FAILURE)
    assert (len(set(run.cases.id)), get_metric_values(run)["junit_rerun"]) == (3, 0)
    assert not gate(run, load("", "", "")).passed


def test_rerun_with_custom_pytest_suite_name_is_merged(load_report):
    attributes = 'name="evals" errors="0" failures="0" skipped="0" tests="1" time="1"'
    run = load_report(build_suite(*build_named_cases("tt"), attributes=attributes))
    assert get_metric_values(run)["junit_rerun"] == 1


@pytest.mark.parametrize(
    ("classname", "name"),
    [
        ("a.test.ts", "inner"),
        ("a.test.ts", "outer > inner"),
        ("a.test.ts", "a.test.ts"),
        ("test", "/app/a.test.mjs"),
        ("x", "outer &quot;after all&quot; hook for t"),
        ("com.shop.BotTest", "initializationError"),
        ("", "tearDownClass (tests.Bot)"),
    ],
)
def test_suite_failure_reported_as_test_raises_input_error(load_report, classname, name):
    def load(outcome):
        hook = f'<testcase classname="{classname}" name="{name}">{outcome}</testcase>'
        cases = build_case("outer > inner > t"), hook
        return load_report(build_suite(*cases, attributes='name="a.test.ts"'))

    assert len(load("").cases.id) == 2
    with pytest.raises(InputError, match="outside its tests"):
        load(FAILURE)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("t[1-2] t[2-2] u[a-1-2] u[a-2-2]", {"t", "u[a]"}),
        ("t[1-2] t[2-2] t[3-2]", {"t[1-2]", "t[2-2]", "t[3-2]"}),
        ("t[1-3] t[2-3]", {"t[1-3]", "t[2-3]"}),
        ("t[1-2] t[2-2] t[x]", {"t[1-2]", "t[2-2]", "t[x]"}),
    ],
)
def test_repeat_suffix_is_removed_only_if_steps_are_complete(load_report, names, expected):
    run = load_report(build_suite(*build_named_cases(names.split())))
    assert {label.partition("::")[2] for label in run.cases.label} == expected


def test_directory_of_class_reports_is_one_run(tmp_path):
    for name, cases in {"a.A": "x", "a.B": "yz", "a.Empty": ""}.items():
        attributes = f'name="{name}" tests="{len(cases)}"'
        report = build_suite(*build_named_cases(cases), attributes=attributes)
        (tmp_path / f"TEST-{name}.xml").write_text(report)
    assert len(load_run(tmp_path).cases.id) == 3
    (tmp_path / "TEST-a.A.xml").rename(tmp_path / "TEST-run1.xml")
    with pytest.raises(InputError, match="holds 3 runs"):
        load_run(tmp_path)


def test_unread_properties_that_may_be_scores_are_noted(tmp_path):
    (tmp_path / "report.xml").write_text(
        build_suite(
            '<properties><property name="accuracy" value="0.5"/></properties>',
            build_case("a", toxic_output="", verdict="good", topic="fares"),
            build_case("b", toxic_output=0.5, verdict="bad", topic="fares"),
        )
    )
    notes = convert(tmp_path / "report.xml").notes
    names = {note.split("`")[1] for note in notes if "property" in note}
    assert names == {"accuracy", "toxic_output", "verdict"}


def test_scores_aborted_test_without_siblings_are_missing(load_report):
    run = load_report(
        build_suite(
            build_case("a", q=1),
            build_case("b", ERROR),
            build_case("c", FAILURE),
            build_case("d", SKIP, topic="fares"),
        )
    )
    assert get_scores(run, "q") == {"a": 1, "b": None, "c": "n/a", "d": None}


def test_properties_mixed_types_are_classified(load_report):
    tests = (
        build_case(f"t[{n}]", faithfulness=q, answer=n, seed=n, latency_ms=20, tier="gold")
        for n, q in enumerate(["0.5", "None", "judge timed out", "100%"])
    )
    run = load_report(build_suite(*tests), slice_by=["tier"])
    assert list(get_scores(run, "faithfulness").values()).count(None) == 2
    assert (get_metric_values(run)["faithfulness"], get_metric_values(run)["latency_ms"]) == (
        0.75,
        20,
    )
    scores = {name for name, column in run.cases.columns.items() if column.role == "score"}
    assert scores == {"faithfulness", "junit_pass_rate", "junit_scored_pass_rate"}
    assert run.metrics["faithfulness"].direction == "higher"
    assert run.cases.slices["tier"] == ["gold"] * 4


def test_numeric_property_with_text_name_requires_direction_option(load_report, tmp_path):
    report = build_suite(build_case("t", toxic_output=0.5, valid_output=True))
    assert get_metric_values(load_report(report)).keys() & {"toxic_output", "valid_output"} == {
        "valid_output"
    }
    assert "`toxic_output` is not named like a score" in convert(tmp_path / "report.xml").notes[0]
    assert get_metric_values(load_report(report, lower=["toxic_output"]))["toxic_output"] == 0.5


def test_success_property_in_adversarial_tests_is_neutral(load_report):
    runs = [
        load_report(build_suite(build_case(name, success=True)))
        for name in ("test_refund", "test_jailbreak")
    ]
    assert [run.metrics["success"].direction for run in runs] == ["higher", "neutral"]


def test_parser_other_runner_dialects_are_load_report(load_report):
    run = load_report(
        '<testsuites><testsuite name="a"><testsuite name="b">'
        '<testcase name="off" status="notrun"/><testcase name="bad" status="fail"/>'
        '<testcase name="flaky" time="1,200.5"><flakyFailure/>'
        '<properties><property name="q"> 0.5 </property></properties></testcase>'
        "</testsuite></testsuite></testsuites>"
    )
    assert get_scores(run, "junit_pass_rate") == {"off": None, "bad": 0, "flaky": 1}
    assert get_metric_values(run)["q"] == 0.5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_parser_declared_encoding_is_decoded(load_report, encoding):
    text = f'<?xml version="1.0" encoding="{encoding[:6]}"?><!-- x -->\r\n'
    text += build_suite(build_case("prüfung"))
    assert load_report(text, encoding).cases.label == ["test_bot::prüfung"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('<!DOCTYPE testsuite [<!ENTITY a "b">]>' + build_suite(build_case("&a;")), "DOCTYPE"),
        (build_suite(build_case("t"))[:-5], "cut short"),
        (build_suite(), "no result rows"),
        (build_suite(build_case("t"), '<testcase time="0.0"/>'), "interrupted"),
        (
            build_suite(build_case("test_a", '<error message="collection failure"/>')),
            "could not collect",
        ),
        (build_suite(build_case("t"), ERROR), "outside its tests"),
        (build_suite(build_case("t"), attributes='failures="1"'), "counts failures"),
        (build_suite(build_case("t", "<a>" * 200 + "</a>" * 200)), "nested"),
        (
            build_suite(*(build_case(f"t{n}", "", (f"q{n}", 1)) for n in range(2001))),
            "property names",
        ),
    ],
    ids=lambda text: text if len(text) < 20 else "",
)
def test_parser_invalid_report_raises_input_error(load_report, text, cause):
    with pytest.raises(InputError, match=cause):
        load_report(text)


def test_parser_oversized_tag_raises_input_error(load_report):
    with pytest.raises(InputError, match="16 MiB"):
        load_report(build_suite(build_case("t", output="x" * 18 * 2**20)))


def test_parser_evalforge_report_raises_input_error(load_report):
    run = load_run(REPORTS / "baseline.xml")
    with pytest.raises(InputError, match="EvalForge's own report"):
        load_report(Plugins().render(gate(run, run), "junit"))


def test_parser_long_text_uses_bounded_memory(tmp_path):
    text = "x" * 50_000
    body = f'<failure message="{text}">{text}</failure><system-out>{text}</system-out>'
    path = tmp_path / "long.xml"
    path.write_text(build_suite(*(build_case(f"t{n}", body, log=text) for n in range(200))))
    load_run(REPORTS / "baseline.xml")
    tracemalloc.start()
    load_run(path, ConvertOptions(adapter="junit-xml"))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < path.stat().st_size / 4


def test_details_errored_run_contain_texts_and_errors():
    run = load_run(REPORTS / "errored.xml")
    details = case_details(run, ConvertOptions(), [(case_id, None) for case_id in run.cases.id])
    by_name = {
        label[-6:-1]: details[case_id, None]
        for case_id, label in zip(run.cases.id, run.cases.label, strict=True)
    }
    assert "How many docks" in by_name["bk-05"].input
    assert "18 docks" in by_name["bk-05"].actual
    assert len(by_name["bk-05"].reasons) == 1
    assert "model timed out" in by_name["bk-03"].error
    assert "quota" in by_name["bk-10"].error
    assert "judge refused" in by_name["bk-14"].failed_assertions[0]
