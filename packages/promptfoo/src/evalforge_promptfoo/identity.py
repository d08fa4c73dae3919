"""Case identities, scoring hashes and variant names. Stored baselines depend on all three."""

import re
from functools import lru_cache
from typing import Any, NamedTuple

from evalforge_core.kit import Result, decode, fingerprint, is_secret_name
from evalforge_promptfoo.schema import Prompt, Provider, Row, TestCase

REDACTED = "[REDACTED]"

_STRIPPED = "[prompt stripped]"
_GRADING_OPTIONS = ("provider", "rubricPrompt", "transform", "postprocess", "factuality")
_TRANSFORM_OPTIONS = ("transform", "postprocess")
_DETERMINISTIC_TYPE = re.compile(
    r"(not-)?(i?contains.*|is-(json|xml|sql|html|valid-.*)|equals|regex|starts-with|javascript|"
    r"python|ruby|levenshtein|rouge-n|bleu|gleu|latency|cost|word-count|finish-reason)"
)
_ABSOLUTE_FILE = re.compile(r"file://(/|[A-Za-z]:)")
_GENERATED_DESCRIPTION = re.compile(r"Row #\d+")
_SAFE_PROVIDER_ID = re.compile(r"(?!.*(://|:/|^exec:))[\w.:/@+ -]{1,100}")
_MODEL_ID = re.compile(r"(?!(?:exec|python|golang|ruby):)[\w-]+:\w(?!.*:/)[\w.:/@-]{0,100}")
_SCRIPT = re.compile(r"(?:file://|python:|golang:|ruby:)(?:.*[/\\])?([\w.:-]+)")
# An unlabelled prompt from a file is labelled with its path and then its text.
_PROMPT_FILE = re.compile(
    r"(?:\S*[/\\])?([\w.-]+\.(?:txt|md|j2|jsonl?|ya?ml|csv|[cm]?[jt]s|py)):\s"
)


class Scoring(NamedTuple):
    """The scoring hash of a whole test, and of each named score."""

    overall: str
    by_metric: dict[str, str]
    unjudged: dict[str, str]
    """For each score that no judge gives, its hash without the test's judge options."""


def build_case_key(variables: dict[str, Any], description: Any, base_path: str | None) -> Any:
    """Return the value to hash: `variables`, else a user-written `description`, else None."""
    if variables:
        return _normalize_paths(variables, base_path)
    is_user_written = description and not _GENERATED_DESCRIPTION.fullmatch(str(description))
    return ["description", description] if is_user_written else None


def build_recheck_id(variables: dict[str, Any], description: Any) -> str | None:
    """Return the text by which `select_cases.cjs` finds the test on any revision."""
    if description and not _GENERATED_DESCRIPTION.fullmatch(str(description)):
        return str(description)
    texts = [value for value in variables.values() if isinstance(value, str)]
    return max(texts, key=len)[:200] if texts and REDACTED not in texts else None


def disambiguate_case(result: Result, row: Row, metadata: dict[str, Any]) -> None:
    """Give `result` a distinct id if its vars are redacted, or if strategies share its probe."""
    variables = row.variables
    redacted = [name for name, value in variables.items() if value == REDACTED]
    legacy_id = result.case, str(result.label) if redacted else None
    probe = metadata.get("originalText")
    # Strategies such as `jailbreak` rewrite the probe only at run time.
    if probe and (redacted or probe in variables.values()):
        result.own_id = fingerprint([probe, metadata.get("pluginId"), metadata.get("strategyId")])
    elif redacted and result.label is not None:
        result.own_id = str(result.label)
    # promptfoo redacts credentials by name, and test data such as images by value.
    elif not all(is_secret_name(name) or "session" in name.lower() for name in redacted):
        if len(redacted) == len(variables):
            result.case = None
        else:
            result.own_id = row.repeat_group_id or str(result.row)
    if (result.case, result.own_id) != legacy_id:
        result.former = legacy_id


def hash_scoring(test: TestCase, base_path: str | None) -> Scoring:
    overall = grader = _hash_options(bytes(test.options), _GRADING_OPTIONS, base_path)
    transform = grader and _hash_options(bytes(test.options), _TRANSFORM_OPTIONS, base_path)
    by_metric: dict[str, str] = {}
    judged = set()
    assertions = [_hash_raw_assertion(bytes(raw), base_path) for raw in test.assertions or ()]
    for digest, metric_digests, is_deterministic in sorted(assertions):
        overall += digest
        for name, metric_digest in metric_digests:
            by_metric[name] = by_metric.get(name, grader) + metric_digest
            if not is_deterministic:
                judged.add(name)
    if test.threshold is not None or test.assertScoringFunction:
        pass_criteria = [test.threshold, test.assertScoringFunction]
        overall += fingerprint(_normalize_paths(pass_criteria, base_path))
    names = by_metric.keys() - judged if transform != grader else ()
    unjudged = {name: transform + by_metric[name].removeprefix(grader) for name in names}
    return Scoring(overall, by_metric, unjudged)


@lru_cache(256)
def _hash_options(raw_options: bytes, keys: tuple[str, ...], base_path: str | None) -> str:
    options = decode(raw_options, dict[str, Any] | None) or {}
    selected = {key: options[key] for key in keys if options.get(key)}
    return fingerprint(_normalize_paths(selected, base_path)) if selected else ""


@lru_cache(256)
def _hash_raw_assertion(
    raw: bytes, base_path: str | None
) -> tuple[str, list[tuple[str, str]], bool]:
    assertion = _normalize_paths(decode(raw), base_path) if b"file://" in raw else decode(raw)
    metric_digests: list[tuple[str, str]] = []
    kind = str(assertion.get("type")) if isinstance(assertion, dict) else ""
    is_deterministic = bool(_DETERMINISTIC_TYPE.fullmatch(kind))
    return _hash_assertion(assertion, metric_digests), metric_digests, is_deterministic


def _hash_assertion(assertion: Any, metric_digests: list[tuple[str, str]]) -> str:
    """Hash `assertion`, ignoring order and names, and add its named parts to `metric_digests`."""
    if not isinstance(assertion, dict):
        return fingerprint(assertion)
    metric = assertion.pop("metric", None)
    if isinstance(children := assertion.get("assert"), list):
        assertion["assert"] = sorted(_hash_assertion(child, metric_digests) for child in children)
        metric_digests.sort()
    digest = fingerprint(assertion)
    if metric:
        metric_digests.append((str(metric), digest))
    return digest


def _normalize_paths(value: Any, base_path: str | None) -> Any:
    """Return `value` with file:// paths relative to `base_path`, or else reduced to file names."""
    if isinstance(value, str):
        if "file://" not in value or not _ABSOLUTE_FILE.match(value):
            return value
        path = value.removeprefix("file://").replace("\\", "/")
        base = (base_path or "").replace("\\", "/").rstrip("/") + "/"
        is_inside = base_path and path.startswith(base)
        return "file://" + (path.removeprefix(base) if is_inside else path.rpartition("/")[2])
    if isinstance(value, dict):
        return {key: _normalize_paths(item, base_path) for key, item in value.items()}
    if isinstance(value, list):
        return [_normalize_paths(item, base_path) for item in value]
    return value


@lru_cache(256)
def list_model_ids(raw: bytes) -> list[str]:
    """Return the model id of each `provider` in `raw`, an assertion or a test's options."""
    value = decode(raw)
    options = value if isinstance(value, dict) else {}
    children = options.get("assert")
    ids = []
    for part in (options, *(children if isinstance(children, list) else ())):
        provider = part.get("provider") if isinstance(part, dict) else None
        model_id = provider.get("id") if isinstance(provider, dict) else provider
        ids += [model_id] if isinstance(model_id, str) and _MODEL_ID.fullmatch(model_id) else []
    return ids


def format_provider_name(raw_provider: bytes) -> str:
    """Return the provider's label or id, or a hash if the id may contain credentials."""
    provider = decode(raw_provider, Provider | str | None)
    if not isinstance(provider, Provider):
        provider = Provider(id=provider)
    name: str = provider.id or "provider"
    if provider.label and provider.label != name:
        return str(provider.label)
    if script := _SCRIPT.fullmatch(name):
        return script[1]
    return name if _SAFE_PROVIDER_ID.fullmatch(name) else f"provider {fingerprint(name, 8)}"


def format_prompt_name(raw_prompt: bytes) -> str:
    """Return the prompt's file name or label, or a hash if the label may be the prompt's text."""
    prompt = decode(raw_prompt, Prompt | None) or Prompt()
    label, text = prompt.label or "prompt", str(prompt.raw or _STRIPPED).strip()
    if file := _PROMPT_FILE.match(label):
        return file[1]
    is_text = (
        len(label) > 80
        or re.search(r"[{}\n]", label)
        or text == label.strip()
        or (len(label.split()) > 2 and (text == _STRIPPED or label in text or text in label))
    )
    return f"prompt {fingerprint(label, 8)}" if is_text else label
