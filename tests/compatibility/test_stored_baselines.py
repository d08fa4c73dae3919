"""Where a fix changed ids or scoring hashes, the first release's artifacts still pair."""

import pytest

from evalforge_core import gate, load_run
from support import DATA


@pytest.mark.parametrize(
    ("directory", "export"),
    [
        ("deepeval-expectations", "rude.result.json"),
        ("deepeval-multimodal", "a.json"),
        ("inspect-grader-role", "role-a.eval"),
        ("inspect-shuffled-choices", "shuffle-a.eval"),
        ("promptfoo-redacted-probes", "safe.json"),
        ("promptfoo-stripped-repeats", "stripped-rep.json"),
    ],
)
def test_gate_export_against_its_stored_artifact_passes(directory, export):
    candidate = load_run(DATA / "field/evaluators" / directory / export)
    stored = load_run(DATA / "stored" / f"{directory}.json")
    assert candidate.metadata != stored.metadata
    assert gate(candidate, stored).passed
