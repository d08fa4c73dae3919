import json

import jsonschema
import pytest

from evalforge_ci.reporters.json import render_model
from evalforge_core import Report
from support.reports import HOSTILE, REPORT_NAMES, get_report


@pytest.mark.parametrize("name", REPORT_NAMES)
def test_render_round_trips_report(name):
    assert Report.model_validate_json(render_model(get_report(name))) == get_report(name)


def test_render_matches_published_schema(cli):
    validator = jsonschema.Draft202012Validator(json.loads(cli("schema", "report").out))
    assert list(validator.iter_errors(json.loads(render_model(get_report("slices"))))) == []


def test_render_includes_stable_fields():
    document = json.loads(render_model(get_report("every outcome")))
    assert document.keys() >= {"schema_version", "policy_name", "passed", "checks", "evidence"}
    fields = {"id", "metric", "op", "expected", "actual", "baseline", "observed", "severity"}
    assert all(check.keys() >= fields | {"outcome", "message"} for check in document["checks"])
    identities = {"sha256", "producer", "run", "dataset_fingerprint", "metric_version"}
    assert document["evidence"]["candidate"].keys() == identities


def test_render_user_text_is_unchanged():
    assert json.loads(render_model(get_report("hostile")))["policy_name"] == HOSTILE
