"""Corrupt input yields an artifact or an InputError, never a crash."""

import random

import pytest

from support import DATA, damage

FINDINGS = sorted((DATA / "fuzz").glob("*"))


@pytest.mark.parametrize("target", damage.TARGETS)
def test_readers_corrupt_files_never_crash(target, tmp_path):
    generator, intact = random.Random(target), damage.load_intact_run(target, tmp_path)
    accepted = set()
    for suffix, content in generator.choices(damage.build_seeds(target), k=150):
        for _ in range(generator.randint(1, 3)):
            content = damage.mutate_content(content, generator)
        path = tmp_path / f"damaged{suffix}"
        path.write_bytes(content)
        accepted.add(damage.check_reader(target, path, intact))
    assert accepted == {True, False}


@pytest.mark.parametrize("finding", FINDINGS, ids=lambda path: path.name)
def test_readers_fuzzing_findings_are_rejected(finding, tmp_path):
    target = finding.stem.rpartition("-")[0]
    path = tmp_path / f"input{finding.suffix}"
    path.write_bytes(finding.read_bytes())
    assert not damage.check_reader(target, path, damage.load_intact_run(target, tmp_path))
