"""Run the contract suite on each adapter, and on a faulty adapter that must fail it."""

import pytest

from evalforge_core import Plugins
from evalforge_core.kit import Adapter, CaseDetails, Result
from evalforge_core.testing import AdapterContract
from support import EXPORTS, write_json

EXCLUDED = {"expected.json", "baseline.csv", "filter-no-match.json", "nan-cost-dropped-row.json"}
EXCLUDED |= {"errored_cli.jsonl"}
EXPORT_PATHS = [path for path in sorted(EXPORTS.glob("*/*")) if path.name not in EXCLUDED]


def make_contract(name):
    class Contract(AdapterContract):
        adapter = name
        samples = tuple(path for path in EXPORT_PATHS if path.parent.name == name)
        foreign = tuple(path for path in EXPORT_PATHS if path.parent.name != name)
        label_fields = ("name", "description", "metric")

    return Contract


TestPromptfoo = make_contract("promptfoo")
TestRagas = make_contract("ragas")
TestDeepEval = make_contract("deepeval")
TestGoogleAdk = make_contract("google-adk")
TestInspect = make_contract("inspect")
TestPydanticEvals = make_contract("pydantic-evals")


class TestTable(AdapterContract):
    adapter = "table"
    samples = (EXPORTS / "ragas/experiment_baseline.csv", EXPORTS / "ragas/baseline.xlsx")
    foreign = (EXPORTS / "mlflow/baseline_metrics.json", EXPORTS / "inspect/baseline.eval")


class FaultyAdapter(Adapter):
    name = "faulty"
    read_count = 0

    def recognises(self, source):
        return source.is_json

    def read(self, export):
        self.read_count += 1
        lines = [line for line in export.source.head.split(b"{") if b"}" in line]
        for position, line in enumerate(lines):
            yield Result(
                case=position, scores={"q": b"true" in line}, label=f"{line} {self.read_count}"
            )

    def details(self, export, wanted):
        return {index: CaseDetails(actual=f"one of {len(wanted)}") for index in wanted}


@pytest.mark.parametrize(
    "check",
    [name for name in vars(AdapterContract) if name.startswith("test_") and "samples" not in name],
)
def test_contract_check_with_faulty_adapter_fails(check, tmp_path, monkeypatch):
    rows = [{"output": "the answer is in here", "ok": n == 0} for n in range(6)]
    faulty = FaultyAdapter()
    monkeypatch.setattr(Plugins, "adapter", lambda self, name: faulty)
    suite = make_contract("faulty")()
    suite.samples, suite.foreign = [write_json(tmp_path / "rows.json", rows)], ()

    with pytest.raises(AssertionError):
        getattr(suite, check)()
