"""The `table` adapter, for custom evaluators."""

from evalforge_core.exports.adapter import Adapter
from evalforge_core.plugins.hookspecs import hookimpl
from evalforge_core.storage.source import Source
from evalforge_core.tabular.adapter import TableAdapter
from evalforge_core.tabular.formats import column_names, has_scored_rows


class GenericTableAdapter(TableAdapter):
    name = "table"
    formats = "CSV, TSV, .xlsx, JSON, JSON Lines"
    last_resort = True

    def recognises(self, source: Source) -> bool:
        if source.is_json:
            return has_scored_rows(source)
        return source.suffix in (".csv", ".tsv", ".xlsx") or len(column_names(source)) > 1


@hookimpl
def evalforge_adapters() -> list[Adapter]:
    return [GenericTableAdapter()]
