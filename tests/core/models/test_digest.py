import hashlib
import json
import math

import pytest

from evalforge_core.models.digest import compute_digest


def test_digest_hashes_non_ascii_text_as_utf8():
    expected = hashlib.sha256('{"label":"café"}'.encode()).hexdigest()
    assert compute_digest({"label": "café"}) == expected


def test_digest_rejects_nan():
    with pytest.raises(ValueError, match="not JSON compliant"):
        compute_digest({"value": math.nan})


@pytest.mark.parametrize("score", [0.5, 1e-5, 1e-7, 1e16])
def test_digest_of_long_column_uses_json_float_format(score):
    document = {"cases": {"values": [score] * 5_000}}
    canonical = json.dumps(document, separators=(",", ":"))
    assert compute_digest(document) == hashlib.sha256(canonical.encode()).hexdigest()
