"""Reads a table by its mapping as `Rows`, with one case per row."""

from collections import Counter
from dataclasses import replace
from typing import Any

from evalforge_core.errors import InputError
from evalforge_core.exports.export import Export
from evalforge_core.exports.result import STANDARD_METRICS, MetricSpec
from evalforge_core.exports.rows import Rows
from evalforge_core.exports.score_array import ScoreArray, fill_array
from evalforge_core.flags import Flag
from evalforge_core.models import metric_names as names
from evalforge_core.models.base import Direction
from evalforge_core.models.hashing import hash_values
from evalforge_core.models.json_metrics import extract_metrics
from evalforge_core.models.table_mapping import TableMapping
from evalforge_core.redaction import public_name
from evalforge_core.tabular import mapping_fit, score_columns, summary_metrics
from evalforge_core.tabular import vocabulary as standard
from evalforge_core.tabular.error_columns import clear_placeholder_scores
from evalforge_core.tabular.inference import infer_mapping
from evalforge_core.tabular.questions import build_profile
from evalforge_core.tabular.scan import TableScan
from evalforge_core.tabular.score_columns import ScoreColumn
from evalforge_core.tabular.table import is_empty
from evalforge_core.tabular.variants import build_variant_names
from evalforge_core.tabular.vocabulary import Vocabulary, column_use
from evalforge_core.text import counted, loose, quote, quote_all, suggest

_CACHE_HIT_COLUMNS = names.build_word_set("cached is_cached was_cached cache_hit from_cache")
_CACHED_RATE = MetricSpec(name="cached_rate", unit="ratio", role="measure")


def read_rows(export: Export, vocabulary: Vocabulary, *, is_generic: bool) -> Rows:
    """Read `export` by `options.mapping` or an inferred one. Only a generic table keeps its own."""
    given = export.options.mapping if is_generic else None
    scan = TableScan(export, vocabulary, given)
    rows = scan.rows
    if rows:
        mapping = given or infer_mapping(scan, is_generic=is_generic)
        mapping = mapping_fit.apply_column_options(scan, mapping)
        if not given and (mapping.former_key is not None or scan.hashed_keys != {mapping.case_key}):
            scan = TableScan(export, vocabulary, mapping)
        if mask := mapping_fit.select_latest_run(scan, mapping):
            scan = TableScan(export, vocabulary, mapping, mask)
            count = counted(mask.count(False), "row")
            export.notes.append(f"It is a log of runs: {count} of earlier runs left out.")
        if given:
            mapping_fit.validate_fit(scan, mapping)
        reader = TableReader(scan, mapping)
        rows = reader.read()
        if is_generic and (export.metrics or rows):
            export.table = build_profile(scan, reader.complete_mapping())
    if not scan.has_parts:
        summary_metrics.add_summary_metrics(export, rows, scan.table.summary, scan.header)
    return rows


class TableReader:
    """Applies `mapping` to `scan`. A column that it does not name may still be a new score."""

    def __init__(self, scan: TableScan, mapping: TableMapping) -> None:
        self.scan, self.mapping = scan, mapping
        self.export, self.rows, self.table = scan.export, scan.rows, scan.table
        self.header, self.errors = scan.header, scan.errors
        self.is_inferred = not scan.has_parts
        self._scores = {loose(name): direction for name, direction in mapping.scores.items()}
        self._measures = set(map(loose, mapping.measures))
        self._specs: dict[str, MetricSpec] = {}

    def read(self) -> Rows:
        rows, scan, are_cases = self.rows, self.scan, not self.mapping.aggregates
        self._set_variants()
        is_attack_suite = names.has_attack_words([*self.header, *self.table.summary])
        crashed = self.errors.find_crashed_rows(is_attack_suite=is_attack_suite)
        if crashed is not None:
            rows.standard_metrics["errored"] = fill_array(0, len(rows))
            for row in crashed:
                rows.standard_metrics["errored"][row] = 1
        metrics = [column for column in scan.columns.values() if column and self._is_metric(column)]
        marks = {mark for column in metrics for mark in column.decimal_marks}
        for column in metrics:
            column.pad(len(rows), scan.fill_value)
            column.resolve_ambiguous_cells(marks)
        if totals := self.table.totals:
            summary_metrics.validate_totals_row(totals, metrics if are_cases else (), scan.parse)
            self.export.notes.append("The last row adds up the others, and is left out.")
        not_run = self.errors.find_not_run_rows(crashed or set())
        for column in metrics:
            self._add_score_column(column, not_run, is_attack_suite)
        rows.scoring = {name: rows.scoring[name] for name in rows.scoring if name in rows.scores}
        self._set_judges()
        selected = {column.name for column in metrics}
        if not any(spec.role == "score" for spec in self.export.metrics.values()):
            aggregates = extract_metrics(self.table.summary) if self.is_inferred else {}
            if any(names.parse_metric_name(name).is_quality for name in aggregates):
                self.export.metrics.clear()
                return Rows(self.export.options)
            self._require_scores(selected)
        self._report_ignored_columns(selected)
        return rows if are_cases else summary_metrics.convert_rows_to_aggregates(self.export, rows)

    def complete_mapping(self) -> TableMapping:
        """Return the mapping with the score and error columns that `read` found."""
        specs = {name: spec for name, spec in self._specs.items() if name.strip()}
        changes = {
            "scores": {n: spec.direction for n, spec in specs.items() if spec.role == "score"},
            "measures": [name for name, spec in specs.items() if spec.role != "score"],
            "error": self.errors.list_columns(self.header),
            "statuses": self.errors.list_usual_statuses(),
            "rows": self.table.rows_path,
            "metric": self.table.metric_column,
        }
        if id_column := self.export.options.id_column:
            changes |= {"key": [id_column], "input": []}
        return self.mapping.model_copy(update=changes)

    def _set_variants(self) -> None:
        rows = self.rows
        rows.variants = build_variant_names(self.scan, self.mapping.variant)
        if self.mapping.aggregates and len(set(rows.variants) or {""}) < len(rows):
            cause = "it does not fit the baseline's mapping, which has one row for each variant"
            raise InputError(cause, fix=f"pass one run, or `{Flag.ADAPTER_OPTION} variant=COLUMN`")
        if rows.variants and rows.ids.count(None) == len(rows):
            # Every variant contains all cases, so positions restart at 1 for each.
            counts = Counter[str]()
            rows.positions = [counts.update([name]) or counts[name] for name in rows.variants]

    def _set_judges(self) -> None:
        rows, export = self.rows, self.export
        if judges := build_variant_names(self.scan, self.mapping.judge):
            hashes = hash_values([judge or None for judge in judges])
            rows.scoring |= {n: hashes for n in rows.scores if export.metrics[n].role == "score"}
            export.models["judge"].update(map(public_name, filter(None, set(judges))))
            if len(variants := set(rows.variants)) == 1:
                export.models["model"].update(map(public_name, variants))

    def _is_metric(self, column: ScoreColumn) -> bool:
        key, mapping = loose(column.name), self.mapping
        if key in self._scores and column.text_count:
            raise score_columns.build_text_error(column)
        if key in self._scores or key in self._measures:
            return not column.text_count
        is_requested = self.table.layout.is_requested(column.name)
        has_role = column.name in (*mapping.variant, *mapping.judge, mapping.run)
        has_role |= bool(self._scores and (column.text_count or column.name in mapping.error))
        if not is_requested and (has_role or not self.errors.is_score_candidate(column.name)):
            return False
        declared_spec = self.scan.vocabulary.metric(key)
        return score_columns.is_metric(column, declared_spec, is_requested=is_requested)

    def _add_score_column(
        self, column: ScoreColumn, not_run: set[int], is_attack_suite: bool
    ) -> None:
        key, layout, options = loose(column.name), self.table.layout, self.export.options
        declared_spec = self.scan.vocabulary.metric(key)
        overrides: dict[str, Direction] = {**options.optional_directions}
        overrides.update(dict.fromkeys(options.higher, "higher"))
        overrides.update(dict.fromkeys(options.lower, "lower"))
        overrides = {loose(name): direction for name, direction in overrides.items()}
        is_explicit = key in overrides or layout.is_requested(key)
        spec = score_columns.infer_metric_spec(column, declared_spec, is_explicit, is_attack_suite)
        declared = {loose(name): way for name, way in options.policy_directions.items()}
        if key in self._scores:
            spec = spec if spec.role == "score" else MetricSpec()
            spec = replace(spec, direction=self._scores[key])
        elif key in self._measures and spec.role == "score" and not is_explicit:
            spec = replace(spec, role="measure", range=None)
        elif key in declared and self.scan.vocabulary.metric is standard.generic_metric:
            spec = replace(spec, direction=declared[key])
        self._specs[column.name] = replace(spec, direction=overrides.get(key, spec.direction))
        if self.is_inferred and column_use(column.name) != "error":
            unjudged = self.errors.find_unjudged_rows(column.name)
            clear_placeholder_scores(column.cells, self._specs[column.name], not_run, unjudged)
        if key in _CACHE_HIT_COLUMNS:
            self._add_metric("cached_rate", _CACHED_RATE, column.cells)
        if field := standard.STANDARD_COLUMNS.get(key):
            self.rows.standard_metrics.setdefault(field, column.cells)
            if STANDARD_METRICS[field].name == key:
                return
        is_respelled = self.is_inferred and (declared_spec or layout.is_restyled)
        self._add_metric(key if is_respelled else column.name.strip(), spec, column.cells)

    def _add_metric(self, name: str, spec: MetricSpec, cells: ScoreArray) -> None:
        self.export.metrics[name] = replace(spec, name=name)
        self.rows.scores[name] = cells

    def _report_ignored_columns(self, metric_columns: set[str]) -> None:
        rows, layout, mapping = self.rows, self.table.layout, self.mapping
        used: set[str | None] = {*metric_columns}
        if self.is_inferred:
            others = [n for n in self.header if n not in used and not self._is_obviously_text(n)]
            rows.field_sample = {n: cells for n, cells in rows.field_sample.items() if n in others}
            keys = (layout.label and loose(layout.label), *map(loose, rows.slices))
            used |= {*mapping.key, *mapping.input, *mapping.judge, *mapping.ignore, mapping.run}
            used |= {*map(layout.resolve_column, keys), *self.errors.list_columns(self.header)}
            if rows.variants:
                used.update(mapping.variant)
                used.update(map(layout.resolve_column, standard.VARIANT_COLUMNS))
        else:
            others = [column.name for column in self.scan.columns.values() if column]
        if ignored := [name for name in others if name not in used]:
            self.export.notes.append(f"Columns not taken as scores: {quote_all(ignored, 30)}.")
        if count := self.table.empty_row_count:
            note = f"{counted(count, 'empty row')} counted as missing scores"
            self.export.notes.append(f"{note}, as no column names cases.")

    def _require_scores(self, metric_columns: set[str]) -> None:
        options = self.export.options
        if requested := options.metrics:
            if options.allow_absent or any(map(self.table.layout.is_requested, metric_columns)):
                return
            cause = f"{Flag.METRIC} names {quote(requested[0])}, which is not a column. "
            raise InputError(cause + suggest(requested[0], self.header), fix="correct the name")
        if not metric_columns and not any(self.rows.standard_metrics.get("errored", ())):
            raise InputError(
                f"none of its {counted(len(self.header), 'column')} holds scores",
                fix=f"add a numeric or pass/fail column, or name one with {Flag.METRIC}",
            )

    def _is_obviously_text(self, name: str) -> bool:
        """Return whether `name` is an index or free text, which the notes do not list."""
        if standard.INDEX_COLUMN.fullmatch(loose(name)):
            return True
        is_prose = self.table.layout.is_text_column(name) or bool(column_use(name))
        return is_prose and not all(map(_is_number, self.rows.field_sample.get(name, ())))


def _is_number(cell: Any) -> bool:
    return is_empty(cell) or str(cell).replace(".", "", 1).isdigit()
