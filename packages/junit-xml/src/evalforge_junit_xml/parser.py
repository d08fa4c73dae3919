"""Streaming parser for `<testcase>` elements, which merges pytest's attempts at a test."""

import re
from collections.abc import Callable, Iterator
from typing import Literal
from xml.parsers import expat

from evalforge_core.kit import Export, InputError, Struct, metric_spec, quote, read_score

Outcome = Literal["passed", "failed", "errored", "skipped", "xfailed"]

_CHUNK_BYTES = 2**20
# expat buffers an incomplete tag, and may rescan it for each chunk.
_MAX_TAG_MIB = 16
_MAX_DEPTH = 100
_MAX_TEXT_LENGTH = 20_000
_SUITE_TAGS = ("testsuites", "testsuite")
_CHILD_OUTCOMES: dict[str, Outcome] = {"failure": "failed", "error": "errored"}
# GoogleTest and CTest state some outcomes only in this attribute.
_STATUS_OUTCOMES: dict[str, Outcome] = {
    **dict.fromkeys(("notrun", "disabled", "skipped"), "skipped"),
    **dict.fromkeys(("fail", "failed", "failure"), "failed"),
    "error": "errored",
}
_RERUN_FIX = "fix that and run the tests again"
_GATE_REPORT_MARKER = b'value="evalforge.canonical-json.'
# pytest writes these attributes in this order, whatever `junit_suite_name` is.
_PYTEST_ATTRIBUTES = ("name", "errors", "failures", "skipped", "tests", "time")
# The names under which Jest, Mocha, Gradle, JUnit 4, Go and unittest report a suite's failure.
_SUITE_FAILURE_NAME = re.compile(
    r".*Test execution failure: could be caused by test hooks.*|Test suite failed to run.*"
    r'|.*"(before|after) (all|each)" hook\b.*|initializationError|executionError|classMethod'
    r"|TestMain|\[(build|setup) failed\]|(setUp|tearDown)(Class|Module)( \(.*)?"
)
_SCRIPT_OR_CLASS_NAME = re.compile(r".+\.[cm]?[jt]sx?|[\w.]+\.[A-Z][\w$]+")


class Element(Struct, gc=False):
    """One `<testcase>`: a test, or one attempt at it."""

    suite_index: int
    suite_name: str
    classname: str
    name: str
    duration: str
    is_pytest: bool
    outcome: Outcome
    properties: list[tuple[str, str]]
    message: str = ""
    occurrence: int = 0
    """How many earlier tests in the suite have the same `classname` and `name`."""


def parse_tests[T](export: Export, convert: Callable[[int, Element], T]) -> tuple[list[T], int]:
    """Return `convert(index, element)` for the last attempt of each test, and the rerun count."""
    if _GATE_REPORT_MARKER in export.source.head.partition(b"<testcase")[0]:
        raise InputError(
            "it is EvalForge's own report of a gate, not a run",
            fix="give the report of your tests, as `pytest --junitxml` writes it",
        )
    tests: list[T] = []
    rerun_count = suite_index = 0
    # For each test in the suite: its index, its outcome, and its properties' count and hash.
    last_attempts: dict[tuple[str, str], tuple[int, str, int, int]] = {}
    occurrences: dict[tuple[str, str], int] = {}
    describe_names: set[str] = set()
    for element in _iter_elements(export):
        if element.suite_index != suite_index:
            suite_index, last_attempts = element.suite_index, {}
            occurrences, describe_names = {}, set()
        _validate_run_completed(element, describe_names)
        key, index, properties = (element.classname, element.name), len(tests), element.properties
        if not element.is_pytest:  # Other runners write one element for each test.
            element.occurrence = occurrences[key] = occurrences.get(key, -1) + 1
            describe_names.update(_list_describe_names(element.name))
            tests.append(convert(index, element))
            continue
        if key in last_attempts:
            previous_index, outcome, property_count, properties_hash = last_attempts[key]
            if outcome == "failed" and element.message.startswith("failed on teardown"):
                continue
            # A failed attempt that was rerun has no outcome element, like a pass.
            if outcome == "passed":
                index = previous_index
                rerun_count += 1
                _remove_inherited_properties(element, property_count, properties_hash)
        last_attempts[key] = index, element.outcome, len(properties), hash(tuple(properties))
        tests[index : index + 1] = [convert(index, element)]
    return tests, rerun_count


def _remove_inherited_properties(element: Element, count: int, expected_hash: int) -> None:
    """Remove the first `count` properties, which pytest repeats from earlier attempts."""
    inherited, current = element.properties[:count], element.properties[count:]
    if hash(tuple(inherited)) == expected_hash and (current or element.outcome != "passed"):
        element.properties = current
    else:
        element.properties = list(dict(element.properties).items())


def _list_describe_names(test_name: str) -> list[str]:
    """Return the name and the path of each `describe` block in Vitest's `test_name`."""
    blocks = test_name.split(" > ", _MAX_DEPTH)[:-1]
    return blocks + [" > ".join(blocks[:end]) for end in range(2, len(blocks) + 1)]


def _is_suite_failure(element: Element, describe_names: set[str]) -> bool:
    """Return whether `element` reports a failed hook, or a file that was not loaded."""
    if element.is_pytest or element.outcome not in ("failed", "errored"):
        return False
    name, classname = element.name.strip(), element.classname.strip()
    # node:test gives each test the classname `test`.
    is_container = classname == "test" or name == classname == element.suite_name
    return bool(
        name in describe_names
        or (is_container and _SCRIPT_OR_CLASS_NAME.fullmatch(name))
        or _SUITE_FAILURE_NAME.fullmatch(name)
        or classname == "Test suite failed to run"
    )


def _validate_run_completed(element: Element, describe_names: set[str]) -> None:
    if not element.name:
        cause = "the run was interrupted: a test has no name"
    elif element.outcome == "errored" and element.message == "collection failure":
        cause = f"pytest could not collect {quote(element.name)}, so its tests did not run"
    elif element.outcome == "errored" and element.message == "internal error":
        cause = "pytest stopped with an internal error"
    elif _is_suite_failure(element, describe_names):
        cause = f"a suite failed outside its tests: {quote(element.name.strip()[:200])}"
    else:
        return
    raise InputError(cause, fix="see the test log, and run the tests again")


def _iter_elements(export: Export) -> Iterator[Element]:
    handler, file, bytes_read = _ExpatHandler(), export.source.rewound(), 0
    try:
        while chunk := file.read(_CHUNK_BYTES):
            handler.parser.Parse(chunk)
            bytes_read += len(chunk)
            if bytes_read - handler.parser.CurrentByteIndex > _MAX_TAG_MIB * 2**20:
                cause = f"a tag is larger than the limit of {_MAX_TAG_MIB} MiB"
                raise InputError(cause, fix="record shorter properties")
            export.advance(bytes_read / export.source.size)
            yield from handler.elements
            handler.elements.clear()
        handler.parser.Parse(b"", True)
    except expat.ExpatError as error:
        raise InputError(
            f"it is cut short, or is not well-formed UTF-8 XML: {expat.ErrorString(error.code)}",
            place=f"line {error.lineno}, column {error.offset + 1}",
            fix="run the tests again, and give the report as it was written",
        ) from None
    yield from handler.elements
    export.notes += [
        f"The suite's property {quote(name)} is not read. If it is a score, record it in a test."
        for name in sorted(handler.suite_score_names)[:10]
    ]


class _ExpatHandler:
    def __init__(self) -> None:
        # `Source` has transcoded the file to UTF-8, so override its XML declaration.
        self.parser = expat.ParserCreate("utf-8")
        self.parser.buffer_text = True
        self.parser.StartDoctypeDeclHandler = _reject_doctype
        self.parser.StartElementHandler = self._start_element
        self.parser.EndElementHandler = self._close_element
        self.elements: list[Element] = []
        self._depth = 0
        self._suite_index = 0
        self.suite_score_names: set[str] = set()
        self._suites = [("", False)]
        """For each open suite, its name and whether pytest wrote it."""
        self._case: Element | None = None
        self._text = ""
        self._property_name = ""
        self._failure_count = 0
        self._min_failure_counts: list[int] = []

    def _start_element(self, tag: str, attributes: dict[str, str]) -> None:
        self._depth += 1
        case = self._case
        if self._depth > _MAX_DEPTH:
            raise InputError(f"it is nested more than {_MAX_DEPTH} levels deep", fix=_RERUN_FIX)
        if case is None:
            self._start_outside_case(tag, attributes)
        elif tag == "property":
            if "value" in attributes:
                case.properties.append((attributes.get("name", ""), attributes["value"]))
            else:
                self._property_name = attributes.get("name", "")
                self.parser.CharacterDataHandler = self._append_text
        elif tag in _CHILD_OUTCOMES:
            self._failure_count += 1
            if case.outcome != "errored":
                case.outcome, case.message = _CHILD_OUTCOMES[tag], attributes.get("message", "")
            if not case.message:
                self.parser.CharacterDataHandler = self._append_text
        elif tag == "skipped" and case.outcome in ("passed", "skipped"):
            case.outcome = "xfailed" if attributes.get("type") == "pytest.xfail" else "skipped"
            case.message = attributes.get("message", "")
        elif tag == "testcase":
            raise InputError("a <testcase> contains another", fix="give a JUnit XML report")

    def _start_outside_case(self, tag: str, attributes: dict[str, str]) -> None:
        if tag in _SUITE_TAGS:
            self._suite_index += 1
            name = attributes.get("name", "")
            is_pytest = self._suites[-1][1] or name in ("pytest", "pytest tests")
            self._suites.append((name, is_pytest or tuple(attributes)[:6] == _PYTEST_ATTRIBUTES))
            has_failures = any(attributes.get(key, "").strip("0") for key in ("failures", "errors"))
            self._min_failure_counts.append(self._failure_count + has_failures)
        elif self._depth == 1:
            cause = f"its root is {quote(tag)}, not `testsuites` or `testsuite`"
            raise InputError(cause, fix="give a JUnit XML report, as `pytest --junitxml` writes")
        elif tag == "testcase":
            outcome = _STATUS_OUTCOMES.get(attributes.get("status", "").lower(), "passed")
            self._failure_count += outcome in ("failed", "errored")
            classname, name = attributes.get("classname", ""), attributes.get("name", "")
            duration, (suite_name, is_pytest) = attributes.get("time", ""), self._suites[-1]
            self._case = Element(
                self._suite_index, suite_name, classname, name, duration, is_pytest, outcome, []
            )
        elif tag == "property" and isinstance(read_score(attributes.get("value", "")), float):
            spec = metric_spec(name := attributes.get("name", ""))
            # Surefire lists the JVM's system properties, whose names are dotted.
            if spec.role == "score" and "." not in name:
                self.suite_score_names.add(name)
        elif tag in _CHILD_OUTCOMES:
            raise InputError("a suite failed outside its tests", fix=_RERUN_FIX)

    def _append_text(self, text: str) -> None:
        self._text += text[: _MAX_TEXT_LENGTH - len(self._text)]

    def _close_element(self, tag: str) -> None:
        self._depth -= 1
        case = self._case
        if case is None:
            if tag not in _SUITE_TAGS:
                return
            self._suites.pop()
            if self._failure_count < self._min_failure_counts.pop():
                cause = "a suite counts failures or errors, but none of its tests shows one"
                raise InputError(cause, fix="give the report as it was written")
        elif tag == "testcase":
            self.elements.append(case)
            self._case = None
        elif self.parser.CharacterDataHandler:
            if tag == "property":
                case.properties.append((self._property_name, self._text.strip()))
            else:
                case.message = self._text.strip()
            self.parser.CharacterDataHandler, self._text = None, ""


def _reject_doctype(*_: object) -> None:
    # Without a DOCTYPE there is no entity expansion and no external fetch.
    raise InputError("it has a DOCTYPE, which a test report never needs", fix="remove that line")
