"""Each metric's name, direction and scoring hash. Directions are inferred from verdicts."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from evalforge_core import ConvertOptions
from evalforge_core.kit import Direction, InputError, MetricSpec, decode, fingerprint, loose, quote
from evalforge_deepeval.schema import Condition, MetricData

PASS_RATE = "deepeval_pass_rate"
GRADER_ERRORS = "deepeval_grader_error_rate"
# Keys of `Result.scores` that cannot collide with a metric's title.
PASSED, GRADER_FAILED = "\0passed", "\0judge failed"

_REVERSED = {"Hallucination", "Bias", "Toxicity", "Misuse"}
_REVERSED_IN = (4, 2)
_BUILT_IN = re.compile(
    r".*\[((Conversational ?|Arena )?(GEval|JevEval|DAG)|Classifier|Agent Judge)\]"
    r"|Answer Relevancy|Summarization|PII Leakage|Role Violation|Non-Advice|Tool Permission"
    r"|Agent Loop Detection|Conversation Tool Correctness|Multi-Turn MCP Use|Text to Image"
    r"|Image (Coherence|Editing|Helpfulness|Reference)|RAGAS"
    r"|(Answer Relevancy|Faithfulness|Contextual (Precision|Recall|Entities Recall)) \(ragas\)"
    r"|(Turn |Citation )?(Faithfulness|Relevancy|Contextual (Precision|Recall|Relevancy))"
    r"|(Tool|Argument|Json) Correctness|(MCP )?Task Completion|(Exact|Pattern) Match"
    r"|(Role|Topic|Plan) Adherence|Knowledge Retention|Conversation Completeness|Goal Accuracy"
    r"|Prompt Alignment|Plan Quality|Step Efficiency|(Tool|MCP) Use|Expectations"
    # The voice metrics, whose scores are 1 if the named defect is absent.
    r"|Abrupt (Cut-off|Pitch Jump)|Agent (Interruption|Responsiveness)|Background Noise|Echo"
    r"|Audio (Clipping|Dropout|Glitch|Integrity|Loop)|Dead Stream|Failed Response|Held Tone"
    r"|Loudness( Consistency)?|Pauses|Pitch (Consistency|Variation)|Reprompt|Silent Reply"
    r"|Response (Delay Consistency|Latency)|Speaking Rate|Speech Intelligibility|Volume Variance"
    r"|Time to First Response|Transcription Accuracy|Turn-Taking Naturalness|User Interruption"
    r"|Unexpected Call End|Voice (Consistency|Naturalness|Reliability)"
)
_JSON_STRING = re.compile(rb'"(?:[^"\\]|\\.)*+"')
_GEVAL_LOG = re.compile(
    r"Criteria:\n(.*?)\s*\nEvaluation Steps:\n(.*?)\s*(?:\nRubric:\n(.*?)\s*)?", re.DOTALL
)

type Verdict = tuple[str, bool | None, bool | None]
"""A metric's title, whether its score exceeded the threshold (None: both are 1), and `success`."""
type Scoring = dict[str, str | None]
type LegacyScoring = dict[Hashable, Hashable]


def build_specs(
    titles: set[str], verdicts: set[Verdict], options: ConvertOptions
) -> dict[str, MetricSpec]:
    observed: dict[str, set[Direction]] = {title: set() for title in sorted(titles)}
    for title, is_above, success in verdicts:
        if is_above is not None and success is not None:
            observed[title].add("higher" if is_above == success else "lower")
    reversed_directions = _infer_reversed_directions(observed, options.producer_version)
    names = {title: _format_name(title, reversed_directions.get(title)) for title in observed}
    name_counts = Counter([PASS_RATE, GRADER_ERRORS, *names.values()])
    overridden = set(map(loose, (*options.higher, *options.lower, *options.optional_directions)))
    specs = {}
    for title, name in names.items():
        name = name if name_counts[name] == 1 else f"{name}_{fingerprint(title, 6)}"
        if len(observed[title]) > 1 and name not in overridden:
            cause = f"the verdicts of {quote(title)} conflict on whether higher or lower is better"
            raise InputError(cause, fix=f"set the direction with `--higher {name}` or `--lower`")
        # A threshold of 1 must be a lower bound: as an upper bound it could never fail.
        default: Direction = (
            "higher" if (title, None, True) in verdicts or _BUILT_IN.fullmatch(title) else "neutral"
        )
        direction = reversed_directions.get(title) or min(observed[title], default=default)
        specs[title] = MetricSpec(name=name, direction=direction)
    return specs | {
        PASSED: MetricSpec(name=PASS_RATE, direction="higher", unit="ratio"),
        GRADER_FAILED: MetricSpec(
            name=GRADER_ERRORS, direction="lower", unit="ratio", role="measure"
        ),
    }


def _format_name(title: str, reversed_direction: Direction | None) -> str:
    slug = re.sub(r"[\W_]+", "_", title.lower()).strip("_") or "metric"
    prefix = {"higher": "v4_", "lower": "v3_", None: ""}[reversed_direction]
    return f"deepeval_{prefix}{slug}"


def _infer_reversed_directions(
    observed: Mapping[str, set[Direction]], version: str | None
) -> dict[str, Direction]:
    """Return the direction of each metric in `observed` that DeepEval 4.2.0 reversed."""
    if not (titles := sorted(observed.keys() & _REVERSED)):
        return {}
    directions = {direction for title in titles for direction in observed[title]}
    subject = " and ".join(titles)
    if len(directions) > 1:
        cause = f"the verdicts of {subject} conflict on whether higher or lower is better"
        raise InputError(cause, fix="do not mix results from before and after DeepEval 4.2.0")
    if match := re.match(r"v?(\d{1,9})(?:\.(\d{1,9}))?", version or ""):
        is_reversed = tuple(map(int, match.groups("0"))) >= _REVERSED_IN
        expected: Direction = "higher" if is_reversed else "lower"
        directions.add(expected)
        if len(directions) > 1:
            raise InputError(
                f"--producer-version {quote(version)} makes {expected} better for {subject}, which "
                "is in conflict with the file's verdicts",
                fix="pass the version that wrote this file, or none",
            )
    if not directions:
        raise InputError(
            f"no verdict shows the direction of {subject}, which DeepEval 4.2.0 reversed",
            fix="pass --producer-version with the DeepEval version that wrote this file",
        )
    return dict.fromkeys(titles, directions.pop())


def hash_scoring(entries: list[MetricData], legacy_count: int) -> tuple[Scoring, LegacyScoring]:
    """Return the hash of each metric and of `PASSED`, and a map from them to the first release's.

    That release read only the first `legacy_count` of `entries`, and no expectations.
    """
    settings = [
        (
            entry.name,
            entry.threshold,
            entry.flaky,
            entry.strict_mode or entry.strictMode,
            entry.evaluation_model or entry.evaluationModel,
            _extract_criteria(entry),
        )
        for entry in entries
    ]
    return _hash_with_legacy(tuple(settings), legacy_count)


def _extract_criteria(entry: MetricData) -> bytes | tuple[Condition, ...] | None:
    """Return GEval's raw log up to the score, or else the expectations. None means unknown."""
    if entry.name.endswith("GEval]"):
        log = bytes(entry.verbose_logs or entry.verboseLogs)
        if log[:1] == b'"':
            return log.partition(b"\\nScore: ")[0]
        return None if entry.score is None else ()
    expectations = entry.expectations_data or entry.expectationsData
    # A judge that failed lists no verdicts.
    return (tuple(sorted(expectations.verdicts)) or None) if expectations else ()


@lru_cache(256)
def _hash_with_legacy(
    settings: tuple[Any, ...], legacy_count: int
) -> tuple[Scoring, LegacyScoring]:
    scoring = _hash_settings(settings)
    legacy_settings = tuple(
        (name, *options, criteria if name.endswith("GEval]") else ())
        for name, *options, criteria in settings[:legacy_count]
    )
    legacy = {} if legacy_settings == settings else _hash_settings(legacy_settings)
    return scoring, {scoring[name]: old for name, old in legacy.items() if old and scoring[name]}


def _hash_settings(settings: Sequence[Any]) -> Scoring:
    digests_by_name: dict[str, set[str | None]] = defaultdict(set)
    for name, threshold, flaky, strict, judge, criteria in settings:
        if isinstance(criteria, bytes):
            criteria = _parse_geval_log(criteria)
        # From 4.3 the judge of a conversation is written `model (audio: model)`.
        model = (judge or "").partition(" (audio: ")[0]
        config = name, model, threshold, bool(strict), criteria
        digest = None if criteria is None else fingerprint(config)
        digests_by_name[name].add(digest)
        digests_by_name[PASSED].add(digest if threshold is not None and not flaky else "")
    return {
        name: None if None in digests else "".join(sorted(filter(None, digests)))
        for name, digests in digests_by_name.items()
    }


def _parse_geval_log(log: bytes) -> tuple[str, ...]:
    """Return the criteria and rubric in `log`, a JSON string that may be truncated."""
    text = decode(log if _JSON_STRING.fullmatch(log) else log.rstrip(b"\\") + b'"')
    if match := _GEVAL_LOG.fullmatch(text):
        criteria, steps, rubric = match.groups()
        # If there are criteria, the judge regenerates the steps on every run.
        return steps if criteria == "None" else criteria, rubric or "None"
    return ()
