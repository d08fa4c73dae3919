"""Warnings on runs that are not comparable: different cases or scoring, or missing scores."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import islice

from evalforge_core.alignment.call_outcomes import find_cached_rows, find_crashes
from evalforge_core.comparison.ranking import Ranking
from evalforge_core.comparison.variants import ComparedVariant, can_pair, find_mismatched_runs
from evalforge_core.flags import Flag
from evalforge_core.text import counted, quote, quote_all

_MAX_NAMES = 3


def collect_warnings(variants: list[ComparedVariant], rankings: list[Ranking]) -> list[str]:
    warnings, metrics_by_text = list(_check_case_coverage(variants)), defaultdict(list)
    for ranking in rankings:
        for text in _check_score(ranking):
            metrics_by_text[text].append(ranking.matrix.metric)
    for (prefix, suffix), metrics in metrics_by_text.items():
        warnings.append(prefix + quote_all(metrics, _MAX_NAMES) + suffix)
    warnings += _check_calls(variants)
    for first, second, field in islice(find_mismatched_runs(variants), 1):
        warnings.append(f"{quote(first)} and {quote(second)} state a different {field}.")
    return warnings


def _check_case_coverage(variants: list[ComparedVariant]) -> Iterator[str]:
    ids = {n: variant.side.distinct_ids for n, variant in enumerate(variants) if variant.side}
    if summaries := [variant.name for variant in variants if not variant.side]:
        if ids:
            names = quote_all(summaries, _MAX_NAMES)
            yield f"Not ranked, for want of a score for each case: {names}."
        if len({variant.size for variant in variants} - {None}) > 1:
            sizes = ", ".join(f"{quote(v.name)} has {v.size:,}" for v in variants[:8] if v.size)
            yield f"The figures are of different numbers of cases: {sizes}."
    sided = [variants[run] for run in ids]
    if unpaired := [variant for variant in sided[1:] if not can_pair(sided[0], variant)]:
        first, second = quote(sided[0].name), quote(unpaired[0].name)
        yield (
            f"The rows of {first} and {second} have no id or input, and do not line up by "
            f"position. Give each case an id, and name its column with {Flag.ID_COLUMN}."
        )
        return
    all_ids = Counter(case for run_ids in ids.values() for case in run_ids)
    incomplete = defaultdict(list)
    for run, run_ids in ids.items():
        if len(ids) > 1 and all(all_ids[case] == 1 for case in run_ids):
            incomplete[0].append(variants[run].name)
        elif len(run_ids) < len(all_ids):
            incomplete[len(all_ids) - len(run_ids)].append(variants[run].name)
    for count, runs in sorted(incomplete.items()):
        names, is_one = quote_all(runs, _MAX_NAMES), len(runs) == 1
        if count:
            verb = "lacks" if is_one else "each lack"
            yield f"{names} {verb} {count:,} of the {len(all_ids):,} cases."
        else:
            verb = "shares" if is_one else "share"
            yield (
                f"{names} {verb} no case with another run. If the cases "
                f"are the same, name the field that identifies them with {Flag.ID_COLUMN}."
            )


def _check_score(ranking: Ranking) -> Iterator[tuple[str, str]]:
    """Yield the text before and after the score's name, so that equal warnings can be merged."""
    matrix = ranking.matrix
    if ranking.scales_differ:
        yield "Not ranked, as the runs use different scales: ", "."
    elif not ranking.sign:
        yield f"Not ranked until {Flag.HIGHER} or {Flag.LOWER} says which way is better: ", "."
    for run, variant in enumerate(matrix.variants):
        name = quote(variant.name)
        if matrix.values[run] is None:
            yield f"{name} has no score for ", "."
        elif run in matrix.scored_runs:
            table = matrix.get_table(run)
            if table.missing:
                yield f"{name} has no score in {counted(len(table.missing), 'case')} for ", "."
            # A dropped repeat is detectable only against another run.
            if count := max(
                len(t.missing_fractions) for t in (table, *matrix.build_missing_tables(run))
            ):
                yield f"{name} lost some repeats of {counted(count, 'case')} for ", "."
    for pair in (pair for pair in matrix.pairs if matrix.anchor in pair):
        if count := sum(case.status == "rescored" for case in matrix.get_table(*pair).missing):
            first, second = (quote(matrix.variants[run].name) for run in pair)
            cases = counted(count, "case")
            yield f"{first} and {second} score {cases} in different ways; left out of ", "."


def _check_calls(variants: list[ComparedVariant]) -> Iterator[str]:
    for variant in variants:
        failed, cached = find_crashes(variant.run), find_cached_rows(variant.run)
        if variant.side and (failed or cached):
            rows, name = set(variant.side.rows), quote(variant.name)
            if count := sum(row in rows for row, _ in failed):
                yield f"{counted(count, 'call')} failed in {name}; a failed call is a failed case."
            if count := len(cached & rows):
                answers = counted(count, "cached answer")
                yield f"{name} has {answers}, so its cost and latency may be understated."
