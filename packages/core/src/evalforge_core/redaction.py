"""The rules that keep credentials and e-mail addresses out of stored and printed strings."""

import re
from collections import Counter
from collections.abc import Iterable
from hashlib import sha256

_MASK = "***"
PLACEHOLDER = r"\*\*\*(?:@[0-9a-f]{10})?"
"""Matches what replaces a credential or an e-mail address."""
HASH_SUFFIX = r" \(#[0-9a-f]{10}\)\Z"
"""Matches what `redact_text` appends."""

# Compiled on first use, since a gate on stored runs may need none of them.
_WORD = r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])"
_SECRET_WORD = r"""(?ix) \w*(pass(word|wd|phrase|code)|secret|credential)s? | pwd | pin | ssn
    | (api|access|auth)?(keys?|token) | auth(orization)? | bearer | cookie | jwt | sig(nature)?"""
_USER = r"""(?x) (?<=://) ( [^\s/?\#]* | [^\s/:]+ : (?!\d+/) [^\s@]* ) @  # https://user:word@host
    | (?<!\S) [\w.-]+ : [^\s/@]+ @ (?= [\w.-]+ (\.[a-z]{2,} | :\d+) ([:/\s]|$))  # user:word@host
"""
_TRUNCATED_USER = r"(?<=://)[^\s/:]+:(?!\d+\b)[^\s/@]*(?=\.\.\.(\Z| \())"
# Not any top-level domain, since `recall@top5.mean` is a metric and `model@v2.py` a file.
_EMAIL = r"""(?ix) (?<![\w.%+-]) [\w.%+-]+ @ (?!(v?\d+|k)\.(?!com\b)) ([\w-]+\.)+
    ( [a-z]{2} | com | org | net | edu | gov | mil | int | info | biz | dev | app | cloud | tech
    | email | online | xyz | internal | local | example | invalid | test ) (?![a-z\d])"""
_URL = r"://\S+|\?(?=\S*=)\S+"
_PARAMETER = r"(?<=[?&#;])([^?&#;=]*=)?[^&#;]+"
# Any URL parameter can contain a key, so only those that select a model are preserved.
_PUBLIC_PARAMETER = r"""(?ix) (model|deployment|engine|variant|prompt|region|temperature
    |(api[-_])?version|v) ([-_](id|name))? ="""
_RANDOM_SEGMENT = r"(?<=[/:])(?=[\w-]*[A-Za-z0-9]{20})(?=[\w-]*\d)[\w-]+"
_SETTING = r"""(?x) (?<![\w-])
    (?! (?: (?<=--option\ ) | (?<=--option\ ') ) key=)  # It names a table's key column.
    ([\w-]+)
    ( ["']? (?: = | :\ ?(?=["']) | :\ (?=\S{8}|Bearer|Basic)) ["']? )  # Not "Auth: v2".
    (?:Bearer\ |Basic\ )? [^\s,;&)"']+"""
_FLAG = r"(?<!\S)(--[\w-]+)( )(?!--)\S+"
_API_KEY = r"""(?x) (?<=Bearer\ ) \S+ | (?<=bearer\ ) \S{8,} | (?<![A-Za-z0-9]) (
      (sk|pk|gsk|hf|xai|pplx|nvapi|gh[pousr]|xox[abp]) [-_] [\w-]* [A-Za-z0-9]{16} [\w-]*
    | sk- (?=[\w-]*[A-Z\d]) [\w-]{12,}
    | (AIza|AKIA|eyJ) [\w.-]{16,})"""
# Substrings that the expressions above require, for `may_contain_secret`.
_SETTING_SEPARATORS = ("=", ": ", ":'", ':"', "--")
_SETTING_OR_FLAG_NAME = r"""(?<![\w-])(?:--[\w-]++|[\w-]++(?=["']?[=:]))"""
_SECRET_STEMS = (
    *("pass", "secret", "credential", "pwd", "pin", "ssn", "key", "token", "auth", "bearer"),
    *("cookie", "jwt", "sig"),
)
_KEY_PREFIXES = (
    *("earer ", "k-", "k_", "hf-", "hf_", "xai", "pplx", "nvapi", "ghp", "gho", "ghu", "ghs"),
    *("ghr", "xox", "AIza", "AKIA", "eyJ"),
)


def is_secret_name(key: str) -> bool:
    """Return whether the field or setting name `key` indicates a credential."""
    return any(re.fullmatch(_SECRET_WORD, word) for word in re.findall(_WORD, key))


def may_contain_secret(text: str) -> bool:
    """Prefilter `text`. If the result is False, redaction leaves it unchanged."""
    if "@" in text or "://" in text or ("=" in text and "?" in text):
        return True
    if (
        any(map(text.__contains__, _SETTING_SEPARATORS))
        and any(map(text.lower().__contains__, _SECRET_STEMS))
        and any(map(is_secret_name, _find_setting_names(text)))
    ):
        return True
    has_prefix = any(map(text.__contains__, _KEY_PREFIXES))
    return has_prefix and bool(re.search(_API_KEY, text))


def _find_setting_names(text: str) -> set[str]:
    distinct_words = " ".join(set(text.split()))
    return set(re.findall(_SETTING_OR_FLAG_NAME, distinct_words))


def redact_text(text: str) -> str:
    """Mask secrets in `text`. Idempotent; an appended hash keeps distinct inputs distinct."""
    if not may_contain_secret(text) or (_MASK in text and re.search(HASH_SUFFIX, text)):
        return text
    masked = _mask_credentials(text)
    return _mask_emails(masked) + ("" if masked == text else f" (#{_hash_text(text)})")


def redact_message(message: str) -> str:
    """Mask secrets in `message`, preserving its backticks and appending no hash."""
    if not may_contain_secret(message):
        return message
    return "`".join(_mask_emails(_mask_credentials(part)) for part in message.split("`"))


def public_name(name: str) -> str:
    """Mask secrets in the model name or URL `name`. The result is stable if a key is rotated."""
    return _mask_emails(_mask_credentials(name, user="")) if may_contain_secret(name) else name


def redact_names(names: Iterable[str]) -> dict[str, str]:
    """Map each of `names` to its redacted form, with a hash appended where those collide."""
    public = {name: public_name(name) for name in names}
    counts = Counter(public.values())
    for name, redacted in public.items():
        if counts[redacted] > 1 and redacted != name:
            public[name] = f"{redacted} ({sha256(name.encode()).hexdigest()[:6]})"
    return public


def _mask_credentials(text: str, user: str = f"{_MASK}@") -> str:
    text = re.sub(_TRUNCATED_USER, _MASK, re.sub(_USER, user, text))
    text = re.sub(_URL, _mask_url, text)
    text = re.sub(_FLAG, _mask_setting, re.sub(_SETTING, _mask_setting, text))
    return re.sub(_API_KEY, _MASK, text)


def _mask_emails(text: str) -> str:
    return re.sub(_EMAIL, lambda email: f"{_MASK}@{_hash_text(email[0])}", text)


def _hash_text(text: str) -> str:
    return sha256(text.encode(errors="replace")).hexdigest()[:10]


def _mask_url(match: re.Match[str]) -> str:
    return re.sub(_PARAMETER, _mask_parameter, re.sub(_RANDOM_SEGMENT, _MASK, match[0]))


def _mask_parameter(match: re.Match[str]) -> str:
    key = match[1] or ""
    return match[0] if re.fullmatch(_PUBLIC_PARAMETER, key) else key + _MASK


def _mask_setting(match: re.Match[str]) -> str:
    return match[1] + match[2] + _MASK if is_secret_name(match[1]) else match[0]
