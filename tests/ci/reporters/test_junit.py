from xml.etree import ElementTree

import pytest
import xmlschema

from evalforge_ci.reporters.junit import render
from evalforge_core import gate, plain, reporting
from support import build_policy, build_run, require_shared_path
from support.reports import HOSTILE, REPORT_NAMES, get_report


def render_and_parse(report):
    return ElementTree.fromstring(render(report).encode())


@pytest.fixture(scope="module")
def schema():
    return xmlschema.XMLSchema(require_shared_path("schemas/junit-10.xsd"), allow="local")


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_matches_schema(schema, name):
    assert list(schema.iter_errors(render_and_parse(get_report(name)))) == []


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_uses_portable_structure(name):
    root = render_and_parse(get_report(name))
    [suite] = root
    cases = suite.findall("testcase")
    assert (root.tag, suite.tag) == ("testsuites", "testsuite")
    assert all(element.get("time") for element in (root, suite, *cases))
    assert all(case.get("classname") for case in cases)
    assert len({case.get("name") for case in cases}) == len(get_report(name).checks)
    for total, tag in (("tests", "testcase"), ("failures", "failure"), ("errors", "error")):
        assert root.get(total) == suite.get(total) == str(len(list(root.iter(tag))))
    for element in (*root.iter("failure"), *root.iter("error")):
        assert element.get("message")
        assert element.get("message") in element.text


def test_render_only_blocking_results_fail():
    cases = {
        case.get("name"): case[0]
        for case in render_and_parse(get_report("every outcome")).iter("testcase")
    }
    assert {name: child.tag for name, child in cases.items()} == {
        "good-side": "system-out",
        "soft": "system-out",
        "typo": "error",
        "drop": "failure",
    }
    assert cases["soft"].text.startswith("WARN")


def test_render_identities_are_in_properties_and_output():
    report = get_report("every outcome")
    root, identities = render_and_parse(report), reporting.identities(report)
    properties = {item.get("name"): item.get("value") for item in root.iter("property")}
    assert properties == {"verdict": reporting.headline(report), **identities}
    output = root.findtext("testsuite/testcase/system-out")
    assert output.startswith("BLOCKED: ")
    assert all(value in output for value in identities.values())
    assert all(identities["candidate.sha256"] in text.text for text in root.iter("system-out"))


def test_render_equal_sanitized_titles_get_unique_names():
    candidate = build_run([1, 1], slices={"k": ["a\nb", "a b"]})
    root = render_and_parse(
        gate(candidate, None, build_policy({"op": "gte", "value": 0, "by": "k"}))
    )
    assert len({case.get("name") for case in root.iter("testcase")}) == 2


def test_render_user_text_is_escaped():
    root = render_and_parse(get_report("hostile"))
    assert root.get("name") == plain(HOSTILE)
    assert {"script", "img"}.isdisjoint(element.tag for element in root.iter())
