"""The public API for adapters, documented in docs/plugin-api.md."""

from msgspec import Raw, Struct

from evalforge_core.errors import InputError
from evalforge_core.exports.adapter import Adapter
from evalforge_core.exports.archive import Archive
from evalforge_core.exports.export import Export
from evalforge_core.exports.launch import LaunchCommand, LaunchRequest, WantedCase
from evalforge_core.exports.parallel_read import read_halves
from evalforge_core.exports.result import MetricSpec, Result
from evalforge_core.exports.rows import Rows
from evalforge_core.ingest.details import readable
from evalforge_core.models.base import Direction
from evalforge_core.models.cases import NOT_APPLICABLE, Cell
from evalforge_core.models.details import CaseDetails
from evalforge_core.models.hashing import fingerprint
from evalforge_core.models.metric_names import suggests_harm
from evalforge_core.plugins.hookspecs import hookimpl
from evalforge_core.redaction import is_secret_name, public_name
from evalforge_core.storage.lenient_json import decode
from evalforge_core.storage.source import Source, open_source
from evalforge_core.tabular.adapter import TableAdapter, read_table
from evalforge_core.tabular.canonical import canonical
from evalforge_core.tabular.cells import read_score
from evalforge_core.tabular.columns import Columns, Parts, members, prefixed
from evalforge_core.tabular.formats import column_names
from evalforge_core.tabular.vocabulary import Vocabulary, column_use, generic_metric, metric_spec
from evalforge_core.text import counted, loose, quote

__all__ = [
    "NOT_APPLICABLE",
    "Adapter",
    "Archive",
    "CaseDetails",
    "Cell",
    "Columns",
    "Direction",
    "Export",
    "InputError",
    "LaunchCommand",
    "LaunchRequest",
    "MetricSpec",
    "Parts",
    "Raw",
    "Result",
    "Rows",
    "Source",
    "Struct",
    "TableAdapter",
    "Vocabulary",
    "WantedCase",
    "canonical",
    "column_names",
    "column_use",
    "counted",
    "decode",
    "fingerprint",
    "generic_metric",
    "hookimpl",
    "is_secret_name",
    "loose",
    "members",
    "metric_spec",
    "open_source",
    "prefixed",
    "public_name",
    "quote",
    "read_halves",
    "read_score",
    "read_table",
    "readable",
    "suggests_harm",
]
