"""Reads the Test Anything Protocol, which Bats, Perl's Test::More and many scripts print."""

import re
from collections.abc import Collection, Iterator, Mapping
from typing import ClassVar

from evalforge_core.kit import (
    Adapter,
    CaseDetails,
    Export,
    InputError,
    MetricSpec,
    Result,
    Source,
    hookimpl,
)

EVALFORGE_API = 1
PLAN = re.compile(r"^1\.\.(\d{1,9})\b", re.MULTILINE)
TEST = re.compile(
    r"^(?P<failed>not )?ok\b[ \d]*(?:- )?(?P<name>.*?)(?: # (?P<directive>(?i:skip|todo)).*)?$"
    r"(?P<comments>(?:\n#.*)*)",
    re.MULTILINE,
)


class TapAdapter(Adapter):
    name = "tap"
    formats = "Test Anything Protocol"
    options: ClassVar[Mapping[str, str]] = {"todo": "`ignore` leaves out tests marked TODO"}

    def recognises(self, source: Source) -> bool:
        return bool(re.match(rb"TAP version \d+\r?\n|1\.\.\d+\r?\n(not )?ok ", source.head))

    def read(self, export: Export) -> Iterator[Result]:
        export.metrics["passed"] = MetricSpec(direction="higher")
        for index, test in enumerate(tests(export)):
            directive = (test["directive"] or "").lower()
            if directive == "todo" and export.option("todo") == "ignore":
                continue
            topic, colon, _ = test["name"].partition(":")
            yield Result(
                case=test["name"] or None,
                scores={"passed": None if directive == "skip" else not test["failed"]},
                label=test["name"],
                fields={"topic": topic} if colon else {},
                index=index,
            )

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        found = tests(export)
        return {
            n: CaseDetails(reasons=re.findall(r"# *(.+)", found[n]["comments"])) for n in wanted
        }


def tests(export: Export) -> list[re.Match[str]]:
    text = export.source.rewound().read().decode().replace("\r\n", "\n")
    plan, found = PLAN.search(text), list(TEST.finditer(text))
    if not plan or int(plan[1]) != len(found):
        raise InputError("its tests do not match its plan", fix="run all of the tests again")
    return found


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [TapAdapter()]
