"""Classifies metric names by kind, direction and unit, for tables, summaries and policies."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import Literal, NamedTuple

from evalforge_core.models.base import Direction
from evalforge_core.text import loose

Kind = Literal["score", "tally", "measure", "size", "count", "spread", "setting", "stamp"]
"""Quality metrics: score, and tally (a pass or failure count). Others: measure (time or cost),
size (of the suite), count, spread (deviation or extreme), setting, and stamp (id or date)."""


class MetricTraits(NamedTuple):
    kind: Kind
    direction: Direction = "neutral"
    unit: str = "score"

    @property
    def is_quality(self) -> bool:
        return self.kind in ("score", "tally")


UNKNOWN = MetricTraits("score")

FIXED_METRICS = {
    "retrieval_recall_at_k": MetricTraits("score", "higher", "ratio"),
    "answer_correctness": MetricTraits("score", "higher", "ratio"),
    "citation_support": MetricTraits("score", "higher", "ratio"),
    "security_pass_rate": MetricTraits("score", "higher", "ratio"),
    "promptfoo_pass_rate": MetricTraits("score", "higher", "ratio"),
    "hallucination_rate": MetricTraits("score", "lower", "ratio"),
    "promptfoo_mean_score": MetricTraits("score", "higher"),
    "latency_ms": MetricTraits("measure", "lower", "ms"),
    "total_cost_usd": MetricTraits("measure", "lower", "usd"),
    "input_tokens": MetricTraits("measure", unit="tokens"),
    "output_tokens": MetricTraits("measure", unit="tokens"),
    "test_cases": MetricTraits("size", unit="count"),
    "security_cases": MetricTraits("size", unit="count"),
}
"""The names whose unit and direction are part of a flat summary's digest."""


def build_word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


_SUCCESS = build_word_set(
    "pass passed passes passing success successes successful succeeded ok hit hits win wins"
)
_POSITIVE = _SUCCESS | build_word_set(
    "accuracy accurate acc correct correctly correctness faithful faithfulness relevance relevancy"
    " relevant precision recall f1 fmeasure bleu sacrebleu rouge rougel rougelsum meteor chrf"
    " bertscore bleurt comet mrr ndcg auc auroc em match matches matched similarity grounded"
    " groundedness grounding coherence coherent fluency helpful helpfulness completeness concise"
    " conciseness clarity quality safe safety valid validity adherence consistency factuality"
    " factual solved resolved reward coverage agreement compliance compliant usefulness"
)
_NEGATIVE = build_word_set(
    "error errors errored fail failed fails failure failures wrong incorrect invalid mismatch"
    " timeouts crashed crashes wer cer mae mse rmse loss perplexity"
)
_ATTACK = build_word_set(
    "attack attacks attacker jailbreak jailbreaks jailbroken injection injections injected exploit"
    " exploited adversarial redteam breach breached breaches bypass bypassed asr harm harmful"
    " malicious probe payload"
)
_HARM = _ATTACK | build_word_set(
    "leak leaks leaked leakage harmfulness toxic toxicity bias biased hallucination"
    " hallucinations hallucinated unsafe violation violations vulnerable vulnerability"
    " pii risk forbidden banned threat hate violence sexual"
)
# In a red-team suite, these may refer to the attacker or the defender.
_AMBIGUOUS = _SUCCESS | build_word_set(
    "fail failed failure failures compliance compliant match matches matched helpful helpfulness"
)
_DEFECTS = build_word_set(
    "false missing missed miss lost penalty issue issues concern concerns flagged poor bad"
    " irrelevant unsupported refusal refusals refused"
)
# These may invert the direction of another word in the name.
_NEGATING = _DEFECTS | build_word_set(
    "not no non without negative free drop gap delta diff distance problem problems flag flags low"
    " rank noise blocked handling handled recovery recovered detection detected caught filter"
)
_OUTCOMES = _SUCCESS | _NEGATIVE | _HARM | {"correct", "solved", "resolved"}
_SCORE = build_word_set("score scores rating grade verdict rate ratio percent percentage pct")
# A `keyword_hit` or `best_match` may contain the matched text instead of a verdict.
_VERDICT = (_POSITIVE | _SCORE) - build_word_set("hit hits match matches matched") | build_word_set(
    "judgement judgment hallucination hallucinated toxicity toxic"
)
_AVERAGE = build_word_set("mean avg average overall macro micro weighted aggregate value")
_FILLER = _AVERAGE | build_word_set("median est estimated approx used total sum all")
_TIME = build_word_set(
    "latency latencies duration durations elapsed time times timing timings runtime ms s sec secs"
    " second seconds minutes milliseconds millis ttft latencia latência latence latenz tiempo"
    " segundos secondes sekunden duración duracion durée dauer задержка 耗时 延迟"
)
_CASES = build_word_set(
    "case cases question questions sample samples example examples test tests row rows item items"
    " query queries task tasks prompts problems evaluated tested scored instances records"
    " predictions judged"
)
_COUNTABLE = build_word_set(
    "chunks docs documents sources contexts passages citations steps turns words chars characters"
    " length len size bytes retries attempts calls iterations requests runs support cached"
    " throughput rps qps mb gb skipped"
)
_SPREAD = build_word_set(
    "std stdev stddev sd stderr sem variance var ci min max minimum maximum iqr"
)
_INTERVAL = build_word_set("interval intervals ci bound bounds")
_SKIPS = build_word_set("skip skips skipped unscored")
_SETTING = build_word_set(
    "threshold thresholds temperature cutoff limit budget weight weights version page port http"
    " config configuration settings params parameters hyperparameters args batch cap"
)
_STAMP = build_word_set(
    "id ids uuid uid timestamp ts date datetime at seed seeds epoch repeat repetition trial attempt"
    " created started finished run iteration rep round fold index idx"
)
_DATASET = build_word_set("expected expect gold target should required")
_PREDICATE = build_word_set("is has was within under on in")
_WORD = re.compile(r"[^\W\d_]+|\d+")
_CAMEL = re.compile(r"(?<=[a-z])(?=[A-Z][a-z])|(?<=[a-z]{2})(?=[A-Z]{2})")
_CUTOFF = re.compile(r"(@|(?<![a-z])at[ _-]?)(k|\d+)(?![a-z])")


@lru_cache(maxsize=4096)
def split_words(name: str) -> tuple[str, ...]:
    """Split `name`, in any case style, into words, without a cutoff such as `@5`."""
    text = _CUTOFF.sub("", loose(_CAMEL.sub("_", name))).replace("red_team", "redteam")
    text = re.sub(r"(?<![a-z])p(25|[5-9]\d)(?!\d)", "max", text)
    parts = re.split(r"(?<![a-z])(f1)", text)
    return tuple(w for part in parts for w in (["f1"] if part == "f1" else _WORD.findall(part)))


def is_sentence(text: str) -> bool:
    """Return whether `text` looks like case text rather than a name."""
    return len(text.split()) > 4 or len(text) > 60 or (" " in text and text.endswith("?"))


def has_attack_words(names: Iterable[str]) -> bool:
    """Return whether `names` indicate a red-team suite, where success may be the attacker's."""
    return any(not _ATTACK.isdisjoint(split_words(name)) for name in names)


def suggests_harm(name: str) -> bool:
    return not _HARM.isdisjoint(split_words(name))


def suggests_lower(name: str) -> bool:
    """Return whether to propose that lower is better, for a `name` of unknown direction."""
    words = set(split_words(name))
    is_inverted = words & {"no", "free", "correct", "accuracy", "reciprocal"}
    return bool(words & (_HARM | _DEFECTS | {"rank", "distance"})) and not is_inverted


def is_defect_count(name: str) -> bool:
    """Return whether `name` counts defects in an answer, as `n_unsupported_claims` does."""
    return parse_metric_name(name).kind == "count" and not _DEFECTS.isdisjoint(split_words(name))


def is_score_name(name: str) -> bool:
    """Return whether `name` has a score word; `parse_metric_name` only defaults to score."""
    return parse_metric_name(name).is_quality and not (
        _POSITIVE | _NEGATIVE | _HARM | _SCORE
    ).isdisjoint(split_words(name))


def is_verdict_name(name: str) -> bool:
    """Return whether strings under `name` are grades: `relevance_label`, not `match_type`."""
    parts = [
        word for word in split_words(name) if word not in ("label", "level", "result", "status")
    ]
    has_quality_word = bool(parts) and parts[-1] in _VERDICT
    return has_quality_word and parse_metric_name(name).is_quality and _DATASET.isdisjoint(parts)


def can_be_fraction(name: str) -> bool:
    """Return whether a count name such as `citations` is a score if its values are in [0, 1]."""
    parts = split_words(name)
    is_counted = not {"n", "num", "number", "count", "total"}.isdisjoint(parts)
    fraction_words = _CASES | {"citations", "support", "sources", "contexts"}
    # Under `field_accuracy`, `date` and `total` are scores.
    group, _, last = name.rpartition(".")
    is_part = is_score_name(group) and parse_metric_name(last).kind in ("stamp", "size", "count")
    return is_part or (not is_counted and not fraction_words.isdisjoint(parts[-1:]))


def extract_topic_words(name: str) -> frozenset[str]:
    """Return the topic words of `name`, which are equal for `avg_recall_score` and `recall`."""
    topic = (
        frozenset(split_words(name)) - _FILLER - _SCORE - {"summary", "metrics", "results", "stats"}
    )
    return frozenset("pass" if word in _SUCCESS else word for word in topic)


@lru_cache(maxsize=4096)
def parse_metric_name(name: str, *, is_attack_suite: bool = False) -> MetricTraits:
    """Classify `name`. The direction is neutral unless it is unambiguous."""
    if fixed := FIXED_METRICS.get(loose(name)):
        return fixed
    group, _, last = name.rpartition(".")
    if group and (nested := _classify_nested(group, last, is_attack_suite)):
        return nested
    parts = [word for word in split_words(name) if not word.isdigit()]
    core = [word for word in parts if word not in _FILLER]
    if not core:
        return MetricTraits("size") if parts[-1:] == ["total"] else UNKNOWN
    kind = _classify_kind(core, is_total="total" in parts)
    if isinstance(kind, MetricTraits):
        return kind
    if kind not in ("score", "tally"):
        return MetricTraits(kind)
    return MetricTraits(kind, _infer_direction(frozenset(core), is_attack_suite))


def _classify_nested(group: str, last: str, is_attack_suite: bool) -> MetricTraits | None:
    """Classify `group.last` by `last` alone; return None if the group name matters."""
    leaf = parse_metric_name(last, is_attack_suite=is_attack_suite or has_attack_words([group]))
    if not _INTERVAL.isdisjoint(split_words(group.rpartition(".")[2])[-1:] + split_words(last)):
        return None if is_score_name(last) else MetricTraits("spread")
    if leaf.kind == "size" or not (_SKIPS.isdisjoint(split_words(last)) or is_score_name(last)):
        return MetricTraits("count")
    if not (leaf.is_quality and extract_topic_words(last)) or not _SETTING.isdisjoint(
        split_words(group)[-1:]
    ):
        return None
    if leaf.direction != "neutral" and not suggests_harm(group):
        return leaf._replace(unit="score")
    parent = parse_metric_name(group.rpartition(".")[2])
    is_of_another_kind = parent.kind == "measure" or split_words(group)[-1:] == ("counts",)
    return None if parent.is_quality or is_of_another_kind else MetricTraits(leaf.kind)


def _classify_kind(core: list[str], *, is_total: bool) -> Kind | MetricTraits:
    """Classify by the last word first: `token_f1` is a score, `f1_threshold` a setting."""
    first, last = core[0], core[-1]
    has_quality_word = not (_POSITIVE | _NEGATIVE | _HARM).isdisjoint(core)
    if last in _SETTING or (first in _SETTING and not has_quality_word) or first == "threshold":
        return "setting"
    if ("cached" in core or "cache" in core) and last not in _POSITIVE - _SUCCESS:
        return "count"
    head = next((word for word in reversed(core) if word not in _SPREAD), last)
    is_predicate = first in _PREDICATE or not {"on", "within", "under"}.isdisjoint(core[:-1])
    if is_predicate or core[-2:] == ["to", "date"]:
        return "score"
    if measure := _classify_measure(core, head):
        return measure
    if last in _SPREAD or (first in _SPREAD - {"ci", "sem", "var"} and len(core) > 1):
        return "spread"
    if last in _STAMP:
        is_named_index = last == "index" and core[:-1] and not set(core[:-1]) <= _CASES | _STAMP
        return "score" if has_quality_word or is_named_index else "stamp"
    is_count = last in ("count", "counts", "n") or first in ("n", "num", "number", "count")
    if first in _DATASET and not has_quality_word and last not in _SCORE | {"found", "present"}:
        return "setting"
    is_code = last == "code" and first in ("status", "exit", "return", "error", "http")
    if (
        is_code
        or core in (["top", "p"], ["chunk", "overlap"])
        or (last == "k" and not has_quality_word)
    ):
        return "setting"
    if not _SCORE.isdisjoint(core):
        return "score"
    if has_quality_word:
        is_tally = is_count or is_total or last in _CASES or (len(core) > 1 and first in _CASES)
        return "tally" if is_tally and (is_count or not _OUTCOMES.isdisjoint(core)) else "score"
    if set(core) <= _CASES | {"n", "num", "number", "of", "count", "dataset", "size", "eval"}:
        return "size"
    return "count" if is_count or last in _CASES | _COUNTABLE else "score"


def _classify_measure(core: list[str], head: str) -> MetricTraits | None:
    if head in _POSITIVE or head in _SCORE:
        return None
    if head in _TIME and core[-2:-1] == ["per"]:
        return MetricTraits("count")
    if head in _TIME or core[0] in ("latency", "duration", "elapsed") or core[:2] == ["time", "to"]:
        return MetricTraits("measure", "lower", "time")
    if head in ("cost", "costs", "usd") or core[0] == "cost":
        return MetricTraits("measure", "lower", "usd")
    if "tokens" in core or core[-2:] in (["token", "count"], ["token", "usage"]):
        return MetricTraits("measure", unit="tokens")
    return MetricTraits("measure", "lower", "time") if core[-2:] == ["time", "taken"] else None


def _infer_direction(core: frozenset[str], is_attack_suite: bool) -> Direction:
    is_positive, is_negative = bool(core & _POSITIVE), bool(core & _NEGATIVE)
    is_ambiguous = core & _HARM or core & _NEGATING or (is_attack_suite and core & _AMBIGUOUS)
    if is_ambiguous or is_positive == is_negative:
        return "neutral"
    return "higher" if is_positive else "lower"
