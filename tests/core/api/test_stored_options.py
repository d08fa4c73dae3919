"""Conversion options apply to artifacts and summaries, or are refused."""

from dataclasses import replace

import pytest

from evalforge_core import ConvertOptions, InputError, convert, load_run, refuse_unused
from support import EXPORTS, write_json

EXPORT = EXPORTS / "ragas/baseline.records.json"


@pytest.fixture
def artifact_path(tmp_path):
    path = tmp_path / "run.json"
    path.write_text(load_run(EXPORT).to_json(), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "options",
    [
        ConvertOptions(lower=["faithfulness"]),
        ConvertOptions(optional_directions={"faithfulness": "lower"}),
        ConvertOptions(metrics=["faithfulness"], metric_version="2"),
        ConvertOptions(producer_version="1", source_revision="abc", dataset_fingerprint="v7"),
    ],
)
def test_options_on_artifact_match_options_on_export(options, artifact_path):
    assert load_run(artifact_path, options).to_document() == load_run(EXPORT, options).to_document()


def test_identity_option_with_declared_identity_never_replaces_it(tmp_path):
    path = write_json(tmp_path / "summary.json", {"q": 1, "dataset_fingerprint": "v6"})
    options = ConvertOptions(dataset_fingerprint="v7", metric_version="2")
    as_baseline = load_run(path, replace(options, allow_absent=True))
    assert as_baseline.metadata == {"dataset_fingerprint": "v6", "metric_version": "2"}
    with pytest.raises(InputError, match="states the dataset_fingerprint `v6`"):
        load_run(path, options)


@pytest.mark.parametrize("flag", ["--from", "--option", "--id-column", "--label-from"])
def test_export_only_option_on_artifact_is_rejected(flag, artifact_path, cli):
    result = cli("convert", artifact_path, flag, "sheet=1")
    assert (result.code, f"{flag} cannot apply" in result.err) == (2, True)


def test_export_only_option_with_one_export_of_two_runs_is_accepted(artifact_path, cli):
    options = ConvertOptions(label_from="user_input")
    conversions = [convert(path, options=options) for path in (artifact_path, EXPORT)]
    refuse_unused(conversions, options)
    assert [conversion.unused for conversion in conversions] == [["--label-from"], ()]
    assert cli("convert", artifact_path, "--from", "ragas").code == 0
