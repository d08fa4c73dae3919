"""Large inputs in the shapes of real exports. Every case has distinct text and scores."""

import csv
import json
import random
import sys
import zipfile
from functools import partialmethod
from pathlib import Path
from xml.sax.saxutils import escape

from tiled import WRITERS

EXPORTS = Path(__file__).parents[2] / "tests" / "data" / "exports"
WORDS = "refund kettle invoice parcel account password storage plan card days sync file".split()  # noqa: SIM905


def read_export(name):
    return json.loads((EXPORTS / name).read_text(encoding="utf-8"))


class InputGenerator:
    """Runs with different seeds have the same cases and different scores."""

    def __init__(self, seed):
        self.random = random.Random(seed)
        self.prose = " ".join(random.Random(0).choices(WORDS, k=20_000))

    def generate_text(self, n, length):
        start = n * 37 % (len(self.prose) - length)
        return f"{n} {self.prose[start : start + length]}"

    def sample_score(self):
        return self.random.choice([1.0, 1.0, 0.5, self.random.random()])

    def generate_promptfoo_rows(self, count, padding=430):
        rows = [
            json.dumps(row) for row in read_export("promptfoo/baseline.json")["results"]["results"]
        ]
        for n in range(count):
            row = json.loads(rows[n % len(rows)])
            test = row["testCase"]
            row["vars"]["question"] = test["vars"]["question"] = self.generate_text(n, 60)
            test["description"] += f" {n}"
            test["assert"][1]["value"] += f" {n}"
            row["response"]["output"] = self.generate_text(n, padding)
            row["prompt"]["raw"] = self.generate_text(n, padding)
            row["testIdx"], row["latencyMs"] = n, self.random.randrange(100, 900)
            row["namedScores"]["tone"] = self.sample_score()
            yield row

    def write_promptfoo(self, path, count):
        document = read_export("promptfoo/baseline.json")
        rows = document["results"]["results"] = list(self.generate_promptfoo_rows(count))
        passes = sum(row["success"] for row in rows)
        document["results"]["stats"] |= {"successes": passes, "failures": count - passes}
        totals = {"testPassCount": passes, "testFailCount": count - passes}
        document["results"]["prompts"][0]["metrics"] |= totals
        path.write_text(json.dumps(document, indent=2))

    def write_promptfoo_lines(self, path, count):
        write_lines(path, self.generate_promptfoo_rows(count, padding=2050))

    def write_deepeval(self, path, count, source="result", key="test_results"):
        document = read_export(
            f"deepeval/v4.{'2.2' if source == 'result' else '3.1'}_baseline.{source}.json"
        )
        cases = [json.dumps(case) for case in document[key]]
        document[key] = []
        for n in range(count):
            case = json.loads(cases[n % len(cases)])
            case |= {"name": f"case-{n}", "input": self.generate_text(n, 420)}
            case["index" if source == "result" else "order"] = n
            for data in case.get("metrics_data") or case["metricsData"]:
                data["score"] = self.sample_score()
                data["success"] = data["score"] >= data["threshold"]
            case["success"] = all(
                d["success"] for d in case.get("metrics_data") or case["metricsData"]
            )
            document[key].append(case)
        path.write_text(json.dumps(document))

    def write_deepeval_run(self, path, count):
        self.write_deepeval(path, count, "testrun", "testCases")

    def generate_ragas_rows(self, count, length=500):
        template = read_export("ragas/baseline.records.json")[0]
        for n in range(count):
            row = {
                k: round(self.sample_score(), 10) if type(v) is float else v
                for k, v in template.items()
            }
            yield row | {
                "user_input": self.generate_text(n, 80),
                "retrieved_contexts": [self.generate_text(n + k, length) for k in range(3)],
                "reference_contexts": [self.generate_text(n, length)],
                "response": self.generate_text(n + 5, length * 4 // 5),
                "reference": self.generate_text(n + 6, length * 3 // 5),
                "topic": WORDS[n % 10],
            }

    def write_ragas(self, path, count):
        path.write_text(json.dumps(list(self.generate_ragas_rows(count)), separators=(",", ":")))

    def write_ragas_nan(self, path, count):
        rows = list(self.generate_ragas_rows(count))
        for row in rows[::50]:
            row["faithfulness"] = float("nan")
        path.write_text(json.dumps(rows))

    def write_ragas_columns(self, path, count):
        rows = list(self.generate_ragas_rows(count))
        columns = {name: {n: row[name] for n, row in enumerate(rows)} for name in rows[0]}
        path.write_text(json.dumps(columns))

    def write_ragas_lines(self, path, count):
        write_lines(path, self.generate_ragas_rows(count, length=1150))

    def write_ragas_csv(self, path, count):
        write_csv(path, self.generate_ragas_rows(count, length=1180))

    def write_ragas_xlsx(self, path, count):
        def format_cell(value):
            if isinstance(value, float):
                return f"<v>{value}</v>", "n"
            return f"<is><t>{escape(str(value))}</t></is>", "inlineStr"

        rows = [
            list(next(self.generate_ragas_rows(1))),
            *(r.values() for r in self.generate_ragas_rows(count, 100)),
        ]
        body = "".join(
            f'<row r="{n}">'
            + "".join(
                f'<c r="{chr(65 + k)}{n}" t="{kind}">{xml}</c>'
                for k, (xml, kind) in enumerate(map(format_cell, row))
            )
            + "</row>"
            for n, row in enumerate(rows, 1)
        )
        sheet = f"<worksheet><sheetData>{body}</sheetData></worksheet>"
        with (
            zipfile.ZipFile(EXPORTS / "ragas/baseline.xlsx") as old,
            zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as new,
        ):
            for name in old.namelist():
                new.writestr(name, sheet if name.endswith("sheet1.xml") else old.read(name))

    def build_inspect_log(self, count):
        log = read_export("inspect/baseline.json")
        log["results"]["total_samples"] = count
        samples = log.pop("samples")
        overrides = ({"id": f"s{n}", "input": self.generate_text(n, 100)} for n in range(count))
        return log, [samples[n % 30] | fields for n, fields in enumerate(overrides)]

    def write_inspect_json(self, path, count):
        log, samples = self.build_inspect_log(count)
        path.write_text(json.dumps(log | {"samples": samples}))

    def write_inspect_eval(self, path, count):
        log, samples = self.build_inspect_log(count)
        with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
            archive.writestr("header.json", json.dumps(log))
            for sample in samples:
                archive.writestr(f"samples/{sample['id']}_epoch_1.json", json.dumps(sample))

    def write_pydantic_evals(self, path, count):
        report = read_export("pydantic-evals/baseline.json")
        overrides = ({"name": f"c{n}", "inputs": self.generate_text(n, 300)} for n in range(count))
        report["cases"] = [report["cases"][n % 30] | fields for n, fields in enumerate(overrides)]
        path.write_text(json.dumps(report))

    def write_table(self, path, count):
        """Write three metrics, two of them resampled in every run, so that most cases change."""
        case_rng = random.Random(1)
        with path.open("w") as file:
            file.write("id,topic,passed,answer_correctness,citation_support\n")
            for n in range(count):
                passed = (case_rng.random() < 0.8) != (self.random.random() < 0.05)
                judged = self.random.choice([0.25, 0.5, 0.75, 1, 1, 1])
                file.write(f"c{n},{WORDS[n % 10]},{passed:d},{judged},{self.random.random()}\n")

    def generate_suite_rows(self, count, broken_fraction=0.0):
        """A tenth of the cases are flaky, and the judge times out on one in a hundred."""
        case_rng, uniform = random.Random(1), self.random.random
        for n in range(count):
            quality, is_flaky = case_rng.random(), case_rng.random() < 0.1
            quality = 0 if uniform() < broken_fraction else uniform() if is_flaky else quality
            yield {
                "id": f"c{n}",
                "topic": WORDS[n % 10],
                "question": self.generate_text(n, 80),
                "answer": self.generate_text(n + self.random.randrange(99), 200),
                "passed": quality > 0.2,
                "helpfulness": None if uniform() < 0.01 else min(5, 1 + int(quality * 6)),
                "similarity": round(0.9 * quality + 0.1 * uniform(), 6),
                "reason": self.generate_text(n + 1, 80),
                "latency_ms": self.random.randrange(100, 900),
            }

    def write_suite(self, path, count, broken_fraction=0.0):
        write_csv(path, self.generate_suite_rows(count, broken_fraction))

    write_regressed_suite = partialmethod(write_suite, broken_fraction=0.03)

    def write_nested_rows(self, path, count):
        scores = ("passed", "helpfulness", "similarity")
        rows = list(self.generate_suite_rows(count))
        for row in rows:
            row["scores"] = {name: row.pop(name) for name in scores}
        path.write_text(json.dumps({"model": "small", "results": rows}, indent=1))

    def write_wide(self, path, count, metrics):
        """Write `metrics` judge scores, each missing for one case in fifty."""
        scores = (
            {
                f"judge{k}_score": self.sample_score()
                for k in range(metrics)
                if self.random.random() > 0.02
            }
            for _ in range(count)
        )
        blank = dict.fromkeys(f"judge{k}_score" for k in range(metrics))
        rows = [{"id": f"c{n}", "topic": WORDS[n % 10]} | blank | s for n, s in enumerate(scores)]
        write_csv(path, rows)

    write_wide_10 = partialmethod(write_wide, metrics=10)
    write_wide_20 = partialmethod(write_wide, metrics=20)
    write_wide_40 = partialmethod(write_wide, metrics=40)


def write_csv(path, rows):
    rows = iter(rows)
    first = next(rows)
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, first)
        writer.writeheader()
        writer.writerow(first)
        writer.writerows(rows)


def write_lines(path, rows):
    with path.open("w") as file:
        file.writelines(json.dumps(row) + "\n" for row in rows)


if __name__ == "__main__":
    kind, target, size, seed = sys.argv[1:]
    (WRITERS.get(kind) or getattr(InputGenerator(int(seed)), f"write_{kind}"))(
        Path(target), int(size)
    )
