"""Large exports built by replicating a real one, with distinct case ids in each copy."""

import json
import re
from pathlib import Path

DATA = Path(__file__).parents[2] / "tests" / "data"
_CASE_ID = re.compile(r"\bbk-?\d\d|\b[0-9a-f]{8}(?=-[0-9a-f]{4}-)|(?<=\"doc_hash\": \")\w{8}")


def replicate_text(text, row_count, count):
    """Return enough copies of `text`, which has `row_count` rows, to total about `count` rows."""
    return [_CASE_ID.sub(rf"\g<0>x{copy}", text) for copy in range(max(1, count // row_count))]


def read_export(name):
    return (DATA / "exports" / name).read_text(encoding="utf-8")


def build_json_writer(name, key):
    def write(path, count):
        document = json.loads(read_export(name))
        rows = document[key]
        parts = replicate_text(json.dumps(rows), len(rows), count)
        document[key] = [row for part in parts for row in json.loads(part)]
        path.write_text(json.dumps(document))

    return write


def build_csv_writer(name):
    def write(path, count):
        header, body = read_export(name).split("\n", 1)
        path.write_text(
            "".join([f"{header}\n", *replicate_text(body, len(body.splitlines()), count)])
        )

    return write


def write_junit(path, count):
    text = read_export("junit-xml/baseline.xml")
    start, end = text.index("<testcase"), text.rindex("</testsuite>")
    body = re.sub(r'(<testcase [^>]*\bname="[^"]*)', r"\1 bk00", text[start:end])
    parts = replicate_text(body, body.count("<testcase"), count)
    head = re.sub(
        r'(errors|failures|skipped|tests)="(\d+)"',
        lambda match: f'{match[1]}="{int(match[2]) * len(parts)}"',
        text[:start],
    )
    path.write_text("".join([head, *parts, text[end:]]))


def write_lm_eval(directory, count):
    source = DATA / "run-folders" / "lm-eval" / "baseline" / "bikebot"
    [results] = source.glob("results_*.json")
    document = json.loads(results.read_text(encoding="utf-8"))
    sizes = document["n-samples"]
    total = sum(size["effective"] for size in sizes.values())
    directory.mkdir()
    for task, size in sizes.items():
        [samples] = source.glob(f"samples_{task}_*.jsonl")
        parts = replicate_text(samples.read_text(encoding="utf-8"), total, count)
        with (directory / samples.name).open("w") as file:
            for copy, part in enumerate(parts):
                for row in map(json.loads, part.splitlines()):
                    row["doc_id"] += copy * size["effective"]
                    file.write(json.dumps(row) + "\n")
        sizes[task] = {key: value * len(parts) for key, value in size.items()}
    (directory / results.name).write_text(json.dumps(document))


WRITERS = {
    "azure": build_json_writer("azure-ai-evaluation/baseline.json", "rows"),
    "braintrust": build_json_writer("braintrust/baseline.json", "results"),
    "langsmith": build_csv_writer("langsmith/baseline.csv"),
    "mlflow": build_csv_writer("mlflow/baseline.csv"),
    "junit": write_junit,
    "lm_eval": write_lm_eval,
}
