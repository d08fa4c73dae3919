"""JUnit XML, in the subset that GitLab, Jenkins and Azure all parse."""

from collections import Counter
from collections.abc import Iterable
lazy from xml.etree.ElementTree import Element, SubElement, indent, tostring

from evalforge_core import Report, Reporter, hookimpl
from evalforge_core import reporting as view
from evalforge_core.reporting import plain

_ELEMENTS = {"fail": "failure", "error": "error"}


def render(report: Report) -> str:
    outcomes = Counter(check.outcome for check in report.checks)
    totals = {
        "name": plain(report.policy_name) or "EvalForge",
        "tests": str(len(report.checks)),
        "failures": str(outcomes["fail"]),
        "errors": str(outcomes["error"]),
        "time": "0",
    }
    root = Element("testsuites", totals)
    suite = SubElement(root, "testsuite", totals, skipped="0")
    properties = SubElement(suite, "properties")
    headline, identities = view.headline(report), view.identities(report)
    for name, value in {"verdict": headline, **identities}.items():
        SubElement(properties, "property", name=name, value=plain(value))
    evidence = [f"{name}: {value}" for name, value in identities.items()]
    overview = [*view.summary_lines(report), *evidence]

    name_counts: Counter[str] = Counter()
    for index, check in enumerate(view.gravest_first(report.checks)):
        # Consumers deduplicate test cases by name, and sanitizing can make two titles equal.
        name_counts[name := plain(check.title)] += 1
        name += f" ({name_counts[name]})" if name_counts[name] > 1 else ""
        classname = plain(".".join(filter(None, ["evalforge", check.suite, check.id])))
        case = SubElement(suite, "testcase", classname=classname, name=name, time="0")
        lines = view.explanation(check)
        if tag := _ELEMENTS.get(check.outcome):
            element = SubElement(case, tag, message=plain(check.message), type=check.op)
            element.text = _join_sanitized([headline, *lines])
        # GitLab ignores properties and suite-level output, so the first case has the overview.
        lines[0] = f"{check.outcome.upper()} {lines[0]}"
        output = [*overview, "", *lines] if index == 0 else [*lines, "", *evidence[:3]]
        SubElement(case, "system-out").text = _join_sanitized(output)
    SubElement(suite, "system-out").text = _join_sanitized(overview)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="unicode")}\n'


def _join_sanitized(lines: Iterable[str]) -> str:
    return "\n".join(map(plain, lines))


@hookimpl
def evalforge_reporters() -> list[Reporter]:
    return [Reporter("junit", "JUnit XML", render)]
