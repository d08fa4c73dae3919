"""The base class of adapters for tabular exports."""

from collections.abc import Collection, Mapping
from typing import ClassVar

from evalforge_core.exports.adapter import Adapter
from evalforge_core.exports.export import Export
from evalforge_core.exports.rows import Rows
from evalforge_core.models.details import CaseDetails
from evalforge_core.tabular.vocabulary import Vocabulary
lazy from evalforge_core.tabular.details import read_details
lazy from evalforge_core.tabular.reader import read_rows

TABLE_OPTIONS = {
    "sheet": "the worksheet to read",
    "rows": "the path to the rows in JSON, such as data.results",
    "metric": "the column that names each row's metric, or none",
    "key": "the columns that identify a case, or none",
    "input": "the columns whose content is hashed into the case id, or none",
    "run": "the column that names the run in a log of runs, last, or none",
    "order": "the order of a log of runs: oldest-first or newest-first",
    "judge": "the columns that name the judge, or none",
    "ignore": "the columns that are no scores",
    "variant": "the columns that name the model or prompt, or none",
    "error": "the column that marks a row that did not run, or none",
    "words": "scores for words, such as partial:0.5,good:1",
}


class TableAdapter(Adapter):
    """Reads a table using `vocabulary`. Subclasses implement `recognises`."""

    vocabulary: ClassVar[Vocabulary] = Vocabulary()
    options: ClassVar[Mapping[str, str]] = TABLE_OPTIONS

    def __init_subclass__(cls) -> None:
        if cls.vocabulary.parts and cls.options is TABLE_OPTIONS:  # The rest control inference.
            cls.options = {name: TABLE_OPTIONS[name] for name in ("sheet", "words")}

    def read(self, export: Export) -> Rows:
        return read_table(export, self.vocabulary)

    def details(self, export: Export, wanted: Collection[int]) -> Mapping[int, CaseDetails]:
        return read_details(export, wanted, self.vocabulary)


def read_table(export: Export, vocabulary: Vocabulary = TableAdapter.vocabulary) -> Rows:
    """Read CSV, .xlsx, JSON or JSON Lines. An adapter returns this from its `read`."""
    return read_rows(export, vocabulary, is_generic=vocabulary is TableAdapter.vocabulary)
