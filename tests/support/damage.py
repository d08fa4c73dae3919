"""Seed inputs, mutations and invariants for fuzzing the readers."""

import csv
import io
import json
import re
import shutil
import tempfile
import zipfile
from contextlib import suppress
from itertools import islice
from pathlib import Path

from evalforge_ci.reporters.history.html import render as render_history
from evalforge_core import (
    ConvertOptions,
    InputError,
    Plugins,
    assess_cases,
    case_details,
    convert,
    gate,
    load_history,
    load_policy,
    load_run,
    load_suites,
    pool,
)
from support import DATA, EXPORTS, ROOT, read_json

PLUGINS = Plugins()
EDGE_VALUES = [
    *(None, True, 0, -1, 0.5, 1e99, -1e308, 1e308, 5e-324, 10**30, float("nan")),
    *(
        "",
        " ",
        "n/a",
        "x",
        "\ud83d",
        "1,234",
        "['a' 'b']",
        "file:///a/b",
        "[{'a': {1}}]",
        "\0passed",
    ),
    *([], [None], [[]], [{}], ["a", 1], {}, {"a": None}, {"": []}, {"name": "Bias"}),
]
NESTED_ROWS = [
    {"id": f"q{n}", "question": f"Why {n}?", "scores": {"f1": {"score": n / 4}}, "error": error}
    for n, error in enumerate([None, None, "timed out"])
]
CUSTOM_TABLES = [
    (".json", json.dumps({"summary": {"f1": {"mean": 0.25}}, "run": {"cases": NESTED_ROWS}})),
    (".json", json.dumps({"small": NESTED_ROWS, "large": NESTED_ROWS})),
    (".json", json.dumps({row["id"]: row["scores"] for row in NESTED_ROWS})),
    (".jsonl", "".join(json.dumps({"result": row}) + "\n" for row in NESTED_ROWS)),
    (".csv", "id,metric,score\na,f1,0.5\na,recall,1\nb,f1,(Failed)\nb,recall,0\n"),
    (".csv", "id,setup,rating,status\na,x,4/5,ok\na,y,2/5,ok\nb,x,,error\nb,y,5/5,ok\n"),
]


def truncate_value(value):
    if isinstance(value, dict):
        return {
            key: truncate_value(item) for key, item in value.items() if not key.startswith("events")
        }
    if isinstance(value, list):
        return [truncate_value(item) for item in value[:3]]
    return value[:130] if isinstance(value, str) else value


def truncate_export(name):
    document = truncate_value(read_json(EXPORTS / name))
    if name.startswith("promptfoo"):
        rows = document["results"]["results"]
        passes = sum(row["success"] for row in rows)
        document["results"]["stats"] = {"successes": passes, "failures": len(rows) - passes}
    elif name.startswith("google-adk"):
        for case in document["eval_case_results"]:
            del case["session_details"]
    elif name.startswith("inspect"):
        document["results"]["total_samples"] = 3
    return json.dumps(document).encode()


def read_first_lines(name):
    return b"".join((EXPORTS / name).read_bytes().splitlines(keepends=True)[:4])


def read_first_records(name):
    with (EXPORTS / name).open(encoding="utf-8", newline="") as file:
        records = list(islice(csv.reader(file), 4))
    text = io.StringIO()
    csv.writer(text).writerows([cell[:1000] for cell in record] for record in records)
    return text.getvalue().encode()


def build_seeds(target):
    """Return (suffix, content) pairs for the reader `target`."""
    documents = {
        "promptfoo": [
            "weighted-assert-set",
            "matrix-2x2",
            "derived-metrics",
            "all-errors",
            "runtime-vars",
        ],
        "ragas": ["extra_columns.records", "multi_turn_baseline.records", "baseline.columns"],
        "deepeval": [
            "v4.3.1_classifier.result",
            "v3.8.1_safety_baseline.result",
            "v4.3.1_pytest_baseline.latest",
        ],
        "google-adk": ["errored", "regressed"],
        "inspect": ["baseline"],
        "pydantic-evals": ["candidate_failures", "baseline_repeat3"],
        "azure-ai-evaluation": ["baseline", "errored"],
        "braintrust": ["baseline", "errored"],
        "langsmith": ["errored"],
        "mlflow": ["errored", "baseline_metrics"],
    }
    corpus = [
        (".json", truncate_export(f"{target}/{name}.json")) for name in documents.get(target, ())
    ]
    if target == "promptfoo":
        corpus.append((".jsonl", read_first_lines("promptfoo/baseline.jsonl")))
    elif target == "ragas":
        names = ("baseline.index", "multi_turn_baseline", "experiment_metricresult_cells")
        corpus += [(".csv", read_first_lines(f"ragas/{name}.csv")) for name in names]
        corpus += [(".csv", b"Title\nid;score;ok\na;0,5;pass\nb;1,234;N/A\n")]
        corpus += [(".jsonl", read_first_lines("ragas/experiment_baseline.jsonl"))]
        corpus += [(".xlsx", (EXPORTS / "ragas/baseline.xlsx").read_bytes())]
    elif target == "inspect":
        log = json.loads(corpus[0][1])
        members = {f"samples/{n}.json": sample for n, sample in enumerate(log.pop("samples"))}
        texts = {
            name: json.dumps(value) for name, value in (members | {"header.json": log}).items()
        }
        corpus.append((".eval", pack_zip(texts, zipfile.ZIP_ZSTANDARD)))
    elif target == "braintrust":
        corpus.append((".jsonl", read_first_lines("braintrust/baseline_cli.jsonl")))
    elif target in ("langsmith", "mlflow"):
        corpus.append((".csv", read_first_records(f"{target}/errored.csv")))
    elif target == "table":
        corpus += [(suffix, text.encode()) for suffix, text in CUSTOM_TABLES]
    elif target == "junit-xml":
        for name in ("baseline", "errored"):
            tests = (EXPORTS / f"junit-xml/{name}.xml").read_bytes().split(b"<testcase")
            corpus.append((".xml", b"<testcase".join([*tests[:5], *tests[-7:]])))
    elif target == "lm-eval":
        files = sorted(DATA.glob("run-folders/lm-eval/baseline/*/*"))
        results, rows = read_json(files[0]), {}
        for task, path in zip(sorted(results["n-samples"]), files[1:], strict=True):
            lines = path.read_bytes().splitlines(keepends=True)
            rows[task] = lines = [line for line in lines if json.loads(line)["doc_id"] < 2]
            corpus.append((".jsonl", b"".join(lines)))
        corpus.append((".json", json.dumps(results).encode()))
        samples = {task: list(map(json.loads, lines)) for task, lines in rows.items()}
        aggregates = {task: dict.fromkeys(results["results"][task]) for task in rows}
        saved = results | {"results": aggregates, "n-samples": {}, "samples": samples}
        corpus.append((".json", json.dumps(saved).encode()))
    elif target == "artifact":
        for name in ("promptfoo/matrix-2x2.jsonl", "promptfoo/lone-surrogate.json"):
            artifact = load_run(EXPORTS / name, ConvertOptions(slice_by=["tags"]))
            corpus.append((".json", artifact.to_json().encode()))
        corpus.append((".json", (ROOT / "examples/strict-comparison/baseline.json").read_bytes()))
        corpus.append((".json", b'{"summary": {"answer_correctness": 0.5, "q": 3, "x": [1]}}'))
    elif target == "baseline":
        for names in (
            ("junit-xml/baseline.xml", "junit-xml/rerun.xml", "junit-xml/errored.xml"),
            ("promptfoo/matrix-2x2.jsonl",),
            ("mlflow/baseline_metrics.json", "mlflow/errored_metrics.json"),
        ):
            baseline = pool([load_run(EXPORTS / name) for name in names])
            corpus.append((".json", baseline.to_json().encode()))
        corpus.append((".json", (DATA / "formats/baseline-2.json").read_bytes()))
    elif target == "record":
        corpus.append((".json", (DATA / "formats/record-1.json").read_bytes()))
    elif target == "suites":
        suites = {"a": {"run": "promptfoo -c a.yaml", "setup": "npm ci", "slice-by": ["topic"]}}
        corpus.append((".yaml", json.dumps({"suites": suites}).encode()))
        corpus.append((".yaml", (DATA / "formats/suites-1.yaml").read_bytes()))
    elif target == "policy":
        yaml = ROOT / "examples/promptfoo/policy.yaml"
        corpus += [
            (".yaml", yaml.read_bytes()),
            (".json", json.dumps(load_policy(yaml).to_document()).encode()),
        ]
    return corpus


TARGETS = (
    "promptfoo",
    "ragas",
    "deepeval",
    "google-adk",
    "inspect",
    "pydantic-evals",
    "azure-ai-evaluation",
    "braintrust",
    "langsmith",
    "mlflow",
    "table",
    "junit-xml",
    "lm-eval",
    "artifact",
    "baseline",
    "policy",
    "suites",
    "record",
)


def pack_zip(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


def unpack_zip(content):
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def mutate_content(content, random):
    """Return `content` with one value replaced or deleted, or a byte range overwritten."""
    if content.startswith(b"PK") and random.random() < 0.8:
        with suppress(Exception):
            members = unpack_zip(content)
            name = random.choice(sorted(members))
            return pack_zip(members | {name: mutate_content(members[name], random)})
    if content.startswith(b"<") and random.random() < 0.8:
        with suppress(IndexError):
            part = random.choice(list(re.finditer(rb'(?<==")[^"]*|<[^/>][^>]*/>', content)))
            replacement = json.dumps(random.choice(EDGE_VALUES)).replace('"', "").encode()
            return content[: part.start()] + replacement + content[part.end() :]
    if content.count(b"}\n{") and random.random() < 0.5:
        lines = content.splitlines()
        number = random.randrange(len(lines))
        lines[number] = mutate_content(lines[number], random)
        return b"\n".join(lines)
    if random.random() < 0.8:
        with suppress(ValueError, IndexError, RecursionError):
            document = json.loads(content)
            container, key = random.choice(list(iter_entries(document)))
            container[key] = random.choice(EDGE_VALUES)
            if random.random() < 0.2:
                del container[key]
            return json.dumps(document).encode()
    start = random.randrange(len(content) + 1)
    end = start + random.choice([0, 1, 1, 5, 50, len(content)])
    replacement = json.dumps(random.choice(EDGE_VALUES)).encode()
    return (
        content[:start]
        + random.choice([b"", b'"', b",", b"\n", b"\xff", replacement])
        + content[end:]
    )


def iter_entries(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from iter_entries(value[key])


def check_history(path):
    """Read `path` as the oldest and the latest of several records."""
    with tempfile.TemporaryDirectory() as directory:
        for index in range(8):
            source = DATA / "formats/record-1.json" if 0 < index < 4 else path
            shutil.copy(source, Path(directory, f"{index}.json"))
        render_history(load_history(directory, grid=True)).encode()
        return bool(assess_cases(history=directory))


def check_reader(target, path, intact):
    """Load, gate and render `path`. Return False on InputError; let other errors propagate."""
    try:
        if target == "suites":
            return bool(load_suites(path=path))
        if target == "record":
            return check_history(path)
        if target == "policy":
            reports = [gate(intact, intact, load_policy(path))]
        else:
            options = ConvertOptions(optional_slices=["topic", "tags", "category"])
            artifact = convert(path, options=options, plugins=PLUGINS).artifact
            if artifact.cases:
                case_details(artifact, options, [(artifact.cases.id[0], None)], PLUGINS)
            path.write_bytes(artifact.to_json().encode())
    except InputError:
        return False
    if target != "policy":
        stored, reports = load_run(path.rename(path.with_suffix(".json"))), []
        assert stored.to_document() == artifact.to_document()
        for pair in ((stored, intact), (intact, stored)):
            with suppress(InputError):
                reports.append(gate(*pair))
    for report in reports:
        for name in ("terminal", "json", "junit", "sarif", "markdown", "html"):
            PLUGINS.render(report, name).encode()
    return True


def load_intact_run(target, directory):
    suffix, content = build_seeds("artifact" if target in ("policy", "suites") else target)[0]
    path = directory / f"intact{suffix}"
    path.write_bytes(content)
    return load_run(path, ConvertOptions(optional_slices=["topic"]))
