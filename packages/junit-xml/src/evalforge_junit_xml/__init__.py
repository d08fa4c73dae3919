"""EvalForge's adapter for JUnit XML. Recognition does not import the reader."""

import os
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from pathlib import Path
lazy import shutil

from evalforge_core.kit import (
    Adapter,
    CaseDetails,
    Export,
    LaunchCommand,
    LaunchRequest,
    Result,
    Source,
    hookimpl,
    open_source,
)
lazy from evalforge_junit_xml.reader import read_details, read_results

_ROOT_PATTERN = rb"(?s)\s*+(?:(?:<\?.*?\?>|<!--.*?-->)\s*+)*+<(?:!DOCTYPE\s++)?testsuites?[\s>/\[]"
_SUITE_TAG_PATTERN = rb"<testsuite\s[^>]*"


class JUnitAdapter(Adapter):
    name = "junit-xml"
    evaluator = "pytest"
    formats = "JUnit XML, with scores from pytest's record_property"

    def recognises(self, source: Source) -> bool:
        return source.head.lstrip().startswith(b"<") and bool(re.match(_ROOT_PATTERN, source.head))

    def read(self, export: Export) -> Iterator[Result]:
        return read_results(export)

    def run_files(self, folder: Path) -> Sequence[Path]:
        """Return the reports of Surefire or Gradle, which write `TEST-CLASS.xml` for each class."""
        files = sorted(file for file in folder.glob("TEST-*.xml") if file.is_file())
        if len(files) < 2:
            return ()
        tags = {file: _read_suite_tag(file) for file in files}
        # Reports with other names, such as TEST-run1.xml, may be several runs of the same tests.
        if not all(_is_named_after_suite(file, tag) for file, tag in tags.items()):
            return ()
        return [file for file, tag in tags.items() if ' tests="0"' not in tag]

    def build_command(self, request: LaunchRequest) -> LaunchCommand:
        plugin = request.output_directory / "evalforge_pytest_plugin.py"
        shutil.copyfile(Path(__file__).with_name("pytest_plugin.py"), plugin)
        python_path = filter(None, (os.environ.get("PYTHONPATH"), str(plugin.parent)))
        results = request.output_directory / "report.xml"
        # With the default junit_family, each `record_property` call warns.
        arguments = ["pytest", "-p", plugin.stem, "-o", "junit_family=xunit1", *request.arguments]
        arguments += ["--maxfail=0", f"--junitxml={results}"]
        arguments += ["-o", f"cache_dir={request.output_directory / 'cache'}"]
        return LaunchCommand(arguments, results, {"PYTHONPATH": os.pathsep.join(python_path)})

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        return read_details(export, wanted)


def _read_suite_tag(file: Path) -> str:
    with open_source(file) as source:
        match = re.search(_SUITE_TAG_PATTERN, source.head)
    return match[0].decode(errors="replace") if match else ""


def _is_named_after_suite(file: Path, suite_tag: str) -> bool:
    return f' name="{file.stem.removeprefix("TEST-")}"' in suite_tag


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [JUnitAdapter()]
