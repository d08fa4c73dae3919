import json

import pytest

from evalforge_core import InputError, load_policy
from support import build_policy

YAML = """\
name: no
checks:
  - &base {id: a, metric: q, op: gte, value: 1e-3, where: {day: 2027-01-02, code: 010}}
  - <<: *base
    id: b
"""


@pytest.fixture
def load_text(tmp_path):
    def write_and_load(text, name="policy.yaml", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return load_policy(tmp_path / name)

    return write_and_load


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_yaml_policy_has_digest_of_equivalent_json(encoding, load_text):
    check = {
        "metric": "q",
        "op": "gte",
        "value": 0.001,
        "where": {"day": "2027-01-02", "code": "010"},
    }
    document = {"name": "no", "checks": [check | {"id": "a"}, check | {"id": "b"}]}
    assert (
        load_text(YAML, encoding=encoding).digest()
        == load_text(json.dumps(document), "p.json", encoding).digest()
    )


def test_policy_with_any_extension_has_distinct_digest():
    base = {"op": "delta_gte", "value": 0, "confidence": 0.9}
    extensions = [
        *({}, {"unit": "ms"}, {"direction": "lower"}, {"relative": True}, {"stat": "p95"}),
        *({"where": {"a": "b"}}, {"by": "a"}, {"confidence": None}, {"max_missing": 0.1}),
        {"on_inconclusive": "block"},
    ]
    digests = [build_policy(base | keys).digest() for keys in extensions]
    digests.append(build_policy(base, comparison={"allow_mismatch": True}).digest())
    assert len(set(digests)) == len(digests)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            "op: gte, value: 1, confidnce: 0.9",
            r"line 2, checks\[0\].confidnce: .*Did you mean `confidence`",
        ),
        ("op: gte", "value: is required"),
        ("op: gte, value: '1'", "must be a number"),
        ("op: gte, value: true", "must be a number"),
        ("op: gte, value: .nan", "NaN"),
        ("op: gte, value: 1, value: 2", "line 2: duplicate key `value`"),
        ("op: gte, value: !!python/name:os.system x", "tags are not allowed"),
        ("op: gte, value: 1, stat: median", "mean, min, max, a percentile"),
        ("op: gte, value: 1, confidence: 95", "less than"),
        ("op: gte, value: 1, relative: true", "applies to a change"),
        ("op: gte, value: 1, on_inconclusive: pass", "needs `confidence`"),
        ("op: gte, value: 1, stat: max, confidence: 0.9", "cannot bound"),
        ("op: broken_lte, value: 1, stat: p95", "takes no"),
        ("op: no_regression, value: -0.02", "without a minus"),
        ("op: gte, value: [1", "not valid YAML"),
    ],
)
def test_load_policy_with_invalid_check_reports_cause(keys, message, load_text):
    with pytest.raises(InputError, match=message):
        load_text(f"checks:\n  - {{id: a, metric: q, {keys}}}\n")


def test_load_policy_with_invalid_json_check_reports_line(load_text):
    text = json.dumps({"checks": [{"id": "a", "metric": "q", "op": "gt", "value": 1}]}, indent=1)
    with pytest.raises(InputError, match=r"line 6, checks\[0\].op: must be 'gte'"):
        load_text(text, "policy.json")
