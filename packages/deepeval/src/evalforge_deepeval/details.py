"""Extract a case's input, output and judge text from either format."""

from collections.abc import Iterable, Iterator
from typing import Any

from evalforge_core.kit import CaseDetails, Raw, decode, readable

type Json = dict[str, Any]


def extract_details(row: Raw, spans: Iterable[Raw] = ()) -> CaseDetails:
    case = _normalize_keys(decode(row, Json))
    span_lists = [item for key, item in (case.get("trace") or {}).items() if key.endswith("Spans")]
    traced_spans = [span for span_list in span_lists for span in span_list or ()]
    parts = [case, *map(_normalize_keys, [*traced_spans, *(decode(span, Json) for span in spans)])]
    entries = [_normalize_keys(data) for part in parts for data in part.get("metricsdata") or ()]
    if expectations := case.get("expectationsdata"):
        entries.append({"name": "Expectations", "expectationsdata": expectations, **expectations})
    entries += map(_normalize_keys, case.get("classifications") or ())
    turns = case.get("turns") or ()
    errors = [
        f"{part.get('name')}: {part['error']}" for part in parts + entries if part.get("error")
    ]
    # The reasons for failures come first, since the list is truncated.
    entries.sort(key=lambda data: data.get("success") is not False)
    return CaseDetails(
        input=_join_turns(turns, "user") or readable(case.get("input")),
        expected=readable(case.get("expectedoutput") or case.get("expectedoutcome")),
        actual=_join_turns(turns, "assistant") or readable(case.get("actualoutput")),
        failed_assertions=[failure for data in entries for failure in _format_failures(data)],
        reasons=[f"{data['name']}: {data['reason']}" for data in entries if data.get("reason")],
        error="\n".join(errors) or None,
    )


def _normalize_keys(value: Json) -> Json:
    return {key.replace("_", "").lower(): item for key, item in value.items()}


def _join_turns(turns: Iterable[Json], role: str) -> str:
    return "\n".join(readable(t.get("content")) or "" for t in turns if t.get("role") == role)


def _format_failures(data: Json) -> Iterator[str]:
    if data.get("success") is not False or data.get("error"):
        return
    if expectations := data.get("expectationsdata"):
        for verdict in expectations.get("verdicts") or ():
            if verdict.get("status") == "fail":
                kind = str(verdict.get("kind")).replace("_", " ").lower()
                yield f"Expectations: {kind} {verdict.get('condition')}"
    elif "expectedlabel" in data:
        yield f"{data['name']}: {data.get('label')}, expected {data['expectedlabel']}"
    elif isinstance(score := data.get("score"), int | float):
        yield f"{data['name']}: {score:.3g}, with a threshold of {data.get('threshold')}"
