"""Validation of stored files, and digest stability of released ones."""

import json

import pytest

from evalforge_core import InputError, gate, load_policy, load_report, load_run, load_suites, verify
from support import DATA, build_run, read_json, write_json

FORMATS = DATA / "formats"


@pytest.mark.parametrize(("name", "digest"), read_json(FORMATS / "digests.json").items())
def test_digest_of_released_format_is_unchanged(name, digest):
    load = load_policy if name.startswith("policy") else load_run
    assert load(FORMATS / name).digest() == digest


def test_report_1_0_round_trips_and_verifies():
    stored, baseline = (
        load_report(FORMATS / "report-1.0.json"),
        load_run(FORMATS / "artifact-1.1.json"),
    )
    assert stored.model_dump(mode="json") == read_json(FORMATS / "report-1.0.json")
    assert verify(stored, gate(baseline, baseline, load_policy(FORMATS / "policy-1.yaml"))) == []


@pytest.mark.parametrize(("name", "identities"), read_json(FORMATS / "identities.json").items())
def test_export_identities_are_unchanged(name, identities):
    """If these change, stored baselines no longer pair with new runs."""
    assert load_run(DATA / "exports" / name).metadata == identities


@pytest.mark.parametrize(
    ("mutate", "message"),
    [
        (lambda cases: cases["label"].pop(), "`label` has 1 entries for 2 ids"),
        (lambda cases: cases["columns"]["q"].update(values=[1, 2]), "outside the range"),
        (lambda cases: cases["columns"]["q"].update(values=[1, True]), "must be a number"),
        (lambda cases: cases["columns"]["q"].update(values=[1, "1"]), "must be a number"),
        (lambda cases: cases["columns"]["q"].update(values=[1, float("nan")]), "finite"),
        (lambda cases: cases["columns"]["q"].update(range=[1, 0]), "range must be"),
        (lambda cases: cases.update(variant=[0, 1]), "each position"),
        (lambda cases: cases.update(extra=1), "unknown key"),
        (lambda cases: cases.update(label=["a", "\ud83d"]), "surrogate"),
    ],
)
def test_load_run_with_invalid_cases_raises(mutate, message, tmp_path):
    document = json.loads(build_run([1, 0]).to_json())
    mutate(document["cases"])
    with pytest.raises(InputError, match=message):
        gate(*[load_run(write_json(tmp_path / "artifact.json", document))] * 2)


@pytest.mark.parametrize(
    ("metadata", "message"),
    [
        ('{"a": {"b": 1, "b": 2}}', "duplicate key `b`"),
        ('{"a": [1e999]}', "infinite"),
        ('{"a": "\\ud83d"}', "surrogate"),
    ],
)
def test_load_run_with_invalid_metadata_raises(metadata, message, tmp_path):
    prefix = (
        '{"producer": {"name": "a", "version": "1"}, "metrics": {"q": {"value": 1}}, "metadata": '
    )
    (tmp_path / "artifact.json").write_text(prefix + metadata + "}")
    with pytest.raises(InputError, match=message):
        load_run(tmp_path / "artifact.json")


def test_digest_of_reformatted_artifact_is_unchanged(tmp_path):
    artifact = build_run([1, 0] * 40_000)
    path = tmp_path / "sorted.json"
    path.write_text(
        json.dumps(artifact.to_document(), sort_keys=True, indent=4).replace("1.0,", "1,")
    )
    assert load_run(path).digest() == artifact.digest()


@pytest.mark.parametrize("name", ["baseline-1.json", "baseline-2.json"])
def test_stored_baseline_round_trips(name):
    assert load_run(FORMATS / name).to_json() == (FORMATS / name).read_text(encoding="utf-8")


@pytest.mark.parametrize("name", ["report-1.1.json", "report-1.2.json"])
def test_stored_report_round_trips(name):
    report = load_report(FORMATS / name)
    assert report.model_dump(mode="json", exclude_unset=True) == read_json(FORMATS / name)


def test_load_suites_with_stored_file_reads_all_options():
    support, search = load_suites(path=FORMATS / "suites-1.yaml")
    assert (support.name, list(support.options.slice_by)) == ("support", ["topic"])
    assert (support.rechecks.command, support.rechecks.seconds) == ("./rerun.sh", 120)
    assert (search.options.adapter, search.options.id_column) == ("table", "key")
    assert search.options.adapter_options == {"variant": "model"}
