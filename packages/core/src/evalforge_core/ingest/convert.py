"""Converts files to a run: selects each file's adapter, reads it, and merges the shards."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from evalforge_core.errors import InputError
from evalforge_core.exports.slices import suggest_slice_keys
from evalforge_core.flags import Flag
from evalforge_core.gc_control import disable_gc
from evalforge_core.ingest.artifact_options import (
    apply_options,
    list_export_flags,
    list_unused_flags,
)
from evalforge_core.ingest.directories import (
    build_ambiguous_adapter_error,
    list_run_files,
    sort_naturally,
)
from evalforge_core.models.artifact import Artifact
from evalforge_core.models.options import DEFAULT_OPTIONS, ConvertOptions
from evalforge_core.models.redaction import redact_run
from evalforge_core.models.summary import contains_rows
from evalforge_core.plugins.manager import Plugins, describe_load_failures, wrap_plugin_errors
from evalforge_core.redaction import redact_message
from evalforge_core.storage.documents import is_stored_run, read_artifact
from evalforge_core.storage.source import Source, StrPath, open_source, wrap_read_errors
from evalforge_core.text import loose, quote, quote_all, suggest
lazy from evalforge_core.exports.adapter import Adapter
lazy from evalforge_core.exports.export import Export
lazy from evalforge_core.exports.rows import Rows, Shard, collect_rows
lazy from evalforge_core.ingest.builder import build_artifact


@dataclass(frozen=True)
class Conversion:
    """An artifact, with notes for the user on its conversion."""

    artifact: Artifact
    notes: Sequence[str] = ()
    slice_suggestions: Sequence[str] = ()
    unused: Sequence[str] = ()
    """The flags that cannot apply, because the run is already converted or has no rows."""


def refuse_unused(conversions: Sequence[Conversion], options: ConvertOptions) -> None:
    """Raise InputError if one of `options` applied to none of `conversions`."""
    for flag in list_export_flags(options):
        if conversions and all(flag in conversion.unused for conversion in conversions):
            raise InputError(
                f"{flag} cannot apply: it needs an export's rows, not an artifact or summary",
                fix=f"pass {flag} where the export is converted, and leave it out here",
            )


def convert(
    *paths: StrPath, options: ConvertOptions = DEFAULT_OPTIONS, plugins: Plugins | None = None
) -> Conversion:
    """Read one run: an artifact, a flat summary, an export, its shards or its directory."""
    plugins = plugins or Plugins()
    files = [item for path in paths for item in list_run_files(path, options, plugins).items()]
    adapter_names = dict(files)
    if len({Path(file).resolve() for file in adapter_names}) < len(files):
        raise InputError("the same shard is given twice", fix="name each file once")
    if len(adapter_names) == 1:
        [(file, name)] = adapter_names.items()
        with open_source(file) as source:
            return convert_source(source, replace(options, adapter=name), plugins)
    adapters, shards = {}, []
    with disable_gc():
        for file in sort_naturally(adapter_names):
            with open_source(file) as source:
                adapter = _select_adapter(
                    source, replace(options, adapter=adapter_names[file]), plugins
                )
                if adapter is None:
                    read_artifact(source)
                    raise InputError("only exports can be shards", fix="pass the evaluator's files")
                adapters[adapter.name] = adapter
                shards.append(_read_shard(adapter, source, options))
                if not options.mapping and (table := shards[0].export.table):
                    options = replace(options, mapping=table.mapping)
        if len(adapters) != 1:
            cause = f"shards must come from one evaluator, not {quote_all(adapters) or 'none'}"
            raise InputError(cause, fix="convert each run separately")
        with wrap_read_errors(", ".join(shard.export.source.name for shard in shards[:3])):
            return _merge_shards(adapters.popitem()[1], shards, options)


def load_run(path: StrPath, options: ConvertOptions = DEFAULT_OPTIONS) -> Artifact:
    """Read an artifact, a flat summary or an export."""
    return convert(path, options=options).artifact


def convert_source(source: Source, options: ConvertOptions, plugins: Plugins) -> Conversion:
    with disable_gc():
        adapter = _select_adapter(source, options, plugins)
        if adapter is None:
            artifact = read_artifact(source)
            redacted = redact_run(apply_options(artifact, options), is_stored=True)
            return Conversion(redacted, unused=list_unused_flags(artifact, options))
        return _merge_shards(
            adapter, [_read_shard(adapter, source, options, allow_no_rows=True)], options
        )


def _select_adapter(source: Source, options: ConvertOptions, plugins: Plugins) -> Adapter | None:
    """Return the adapter for `source`, or None for an artifact or flat summary."""
    if is_stored_run(source):
        return None
    if options.adapter:
        return plugins.adapter(options.adapter)
    matches, errors = [], describe_load_failures(plugins.load())
    for adapter in plugins.adapters():
        try:
            if adapter.recognises(source):
                matches.append(adapter)
        except InputError:
            raise
        except (Exception, SystemExit) as error:
            errors += f" The adapter {quote(adapter.name)} failed on it ({type(error).__name__})."
    if options.adapter_options and not matches:  # An option may locate a table's rows.
        keys = options.adapter_options.keys()
        matches = [a for a in plugins.adapters() if a.last_resort and keys <= a.options.keys()]
    specific = [adapter for adapter in matches if not adapter.last_resort]
    if specific or (errors and source.is_json):  # It may be the export of the failed plugin.
        matches = specific
    names = sorted({adapter.name for adapter in matches})
    if len(names) == 1:
        return plugins.adapter(names[0])  # Raises if plugins clash over the name.
    if names:
        raise build_ambiguous_adapter_error(names)
    # `read_artifact` accepts the file or reports its error. But a file that contains rows may be
    # the export of a failed plugin.
    preview = source.preview
    is_object = isinstance(preview, dict) and not source.is_json_lines
    if source.is_json and (
        preview is None or (is_object and not (errors and contains_rows(preview)))
    ):
        return None
    raise InputError(
        f"no adapter recognises it.{errors}",
        fix=f"name its format with {Flag.ADAPTER}; `{Flag.ADAPTER} table` reads rows of scores, "
        "and `evalforge plugins` lists the rest",
    )


def _read_shard(
    adapter: Adapter, source: Source, options: ConvertOptions, *, allow_no_rows: bool = False
) -> Shard:
    if name := min(options.adapter_options.keys() - adapter.options.keys(), default=None):
        cause = f"the adapter {quote(adapter.name)} has no option {quote(name)}. "
        raise InputError(cause + suggest(name, adapter.options), fix="see `evalforge plugins`")
    export = Export(source, options)
    with wrap_plugin_errors("adapter", adapter.name, UnicodeError, RecursionError, OSError):
        results = adapter.read(export)
        rows = results if isinstance(results, Rows) else collect_rows(results, export)
    if not rows and not (allow_no_rows and export.reported_aggregates):
        raise InputError(
            "the run has no result rows",
            fix="check the evaluator's filters and logs, and run it again",
        )
    return Shard(export, rows)


def _merge_shards(adapter: Adapter, shards: list[Shard], options: ConvertOptions) -> Conversion:
    notes = dict.fromkeys(redact_message(note) for shard in shards for note in shard.export.notes)
    artifact = redact_run(build_artifact(adapter.name, shards, options), is_stored=False)
    if artifact.cases is None:
        flags = [
            flag for flag in list_unused_flags(artifact, options) if flag != Flag.ADAPTER_OPTION
        ]
        return Conversion(artifact, list(notes), unused=flags)
    has_labels = any(shard.rows.has_custom_labels for shard in shards)
    if options.label_from and not has_labels and not options.allow_absent:
        raise shards[0].rows.build_missing_field_error(Flag.LABEL_FROM, options.label_from)
    slice_keys, rows = artifact.cases.slices, shards[0].rows
    if default_keys := [key for key in slice_keys if key not in rows.slices.requested]:
        note = f"Sliced by {quote_all(default_keys)}; {Flag.NO_DEFAULT_SLICES} turns that off."
        notes[note] = None
    used = set(map(loose, slice_keys))
    suggestions = [key for key in suggest_slice_keys(rows.field_sample) if loose(key) not in used]
    return Conversion(artifact, list(notes), suggestions)
