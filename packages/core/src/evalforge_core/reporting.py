"""Everything that a reporter needs beside the `Report`. docs/plugin-api.md describes it."""

from evalforge_core.formatting.cases import (
    case_name,
    cases_of,
    detail_lines,
    listed_cases,
    place,
    status_counts,
)
from evalforge_core.formatting.checks import (
    Figures,
    amount,
    explanation,
    figures,
    gravest_first,
    is_change,
    limits,
    measured,
    outcome_label,
    requirement,
    scores,
    tally,
)
from evalforge_core.formatting.columns import aligned, used_columns
from evalforge_core.formatting.escaping import (
    markdown_code,
    markdown_sentence,
)
from evalforge_core.formatting.overview import (
    fine_print,
    headline,
    identities,
    summary_lines,
    summary_of,
    unchecked,
    verdict,
)
from evalforge_core.models.report import Interval, Location, MetricRow, Outcome
from evalforge_core.models.serialization import inert_json
from evalforge_core.text import counted, number, plain, plain_sentence, sentence_parts, shorten

__all__ = [
    "Figures",
    "Interval",
    "Location",
    "MetricRow",
    "Outcome",
    "aligned",
    "amount",
    "case_name",
    "cases_of",
    "counted",
    "detail_lines",
    "explanation",
    "figures",
    "fine_print",
    "gravest_first",
    "headline",
    "identities",
    "inert_json",
    "is_change",
    "limits",
    "listed_cases",
    "markdown_code",
    "markdown_sentence",
    "measured",
    "number",
    "outcome_label",
    "place",
    "plain",
    "plain_sentence",
    "requirement",
    "scores",
    "sentence_parts",
    "shorten",
    "status_counts",
    "summary_lines",
    "summary_of",
    "tally",
    "unchecked",
    "used_columns",
    "verdict",
]
