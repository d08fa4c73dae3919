"""An adapter whose input files list the results to yield, for testing core without an evaluator."""

import pytest

from evalforge_core import ConvertOptions, Plugins, load_run
from evalforge_core.kit import Adapter, CaseDetails, MetricSpec, Result
from support import write_json


class ScriptedAdapter(Adapter):
    name = "scripted"

    def recognises(self, source):
        return isinstance(source.preview, dict) and "script" in source.preview

    def read(self, export):
        document = export.json()
        vars(export).update(document["attributes"])
        export.metrics["q"] = MetricSpec(direction="higher")
        for name, value in document["figures"].items():
            export.metrics[name] = MetricSpec(direction="higher")
            export.state_figure(name, value, weight=1)
        for row in document["script"]:
            row.pop("details", None)
            yield Result(**{"case": None, "scores": {"q": 1}} | row)

    def details(self, export, wanted):
        rows = export.json()["script"]
        return {index: CaseDetails(**rows[index].get("details", {})) for index in wanted}

    def run_files(self, folder):
        return sorted(folder.glob("part-*.json"))


def write_script(path, rows, figures=None, **attributes):
    path.parent.mkdir(parents=True, exist_ok=True)
    return write_json(
        path, {"script": list(rows), "attributes": attributes, "figures": figures or {}}
    )


@pytest.fixture
def scripted(tmp_path, monkeypatch):
    """Install the adapter, and return a function that converts a script of `rows`."""
    adapter, list_adapters, get_adapter = ScriptedAdapter(), Plugins.adapters, Plugins.adapter
    monkeypatch.setattr(Plugins, "adapters", lambda self: [*list_adapters(self), adapter])
    monkeypatch.setattr(
        Plugins,
        "adapter",
        lambda self, name: adapter if name == "scripted" else get_adapter(self, name),
    )

    def convert(rows, options=None, **attributes):
        path = write_script(tmp_path / "script.json", rows, **attributes)
        return load_run(path, ConvertOptions(**options or {}))

    return convert
