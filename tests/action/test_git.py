"""How `TrustedRef` reads files from git."""

import shutil
from pathlib import Path

import pytest

from action.repositories import DIFFERENT_OWNER_VARIABLES, commit, create_git_handler, git
from evalforge_core import InputError
from evalforge_core.storage.git import TrustedRef

RUNS = [Path("runs", name) for name in (" é\t*.json", "a.json", "b.json")]


@pytest.fixture
def repository(tmp_path, monkeypatch):
    directory = tmp_path / "origin"
    (directory / "runs" / "older").mkdir(parents=True)
    monkeypatch.chdir(directory)
    for path in (*RUNS, Path("runs/older/c.json")):
        path.write_text(path.name)
    Path("link").symlink_to("runs")
    git(directory, "init", "--initial-branch=main")
    commit(directory)
    return directory


def read_trusted_file(trusted, path):
    with Path("copy").open("wb") as copy:
        trusted.copy(path, copy)
    return Path("copy").read_text()


def test_files_with_deleted_directory_lists_ref_contents(repository):
    trusted = TrustedRef("main")
    shutil.rmtree("runs")
    assert trusted.list_files("runs") == trusted.list_files("runs/") == RUNS
    assert [read_trusted_file(trusted, path) for path in RUNS] == [path.name for path in RUNS]
    assert trusted.list_files(".") == [Path("link")]
    assert trusted.list_files("absent") == trusted.list_files("link") == []


@pytest.mark.parametrize(
    ("path", "exists", "is_directory"),
    [
        ("runs", True, True),
        ("runs/a.json", True, False),
        ("link", True, False),
        ("new.json", False, False),
        ("runs/*", False, False),
        ("../outside", False, False),
    ],
)
def test_exists_for_each_path_kind_matches_ref(repository, path, exists, is_directory):
    Path("new.json").touch()
    trusted = TrustedRef("main")
    assert (trusted.exists(path), trusted.is_directory(path)) == (exists, is_directory)


@pytest.mark.parametrize(
    "change", [RUNS[1].unlink, Path("runs/d.json").touch, lambda: RUNS[2].write_text("other")]
)
def test_differs_with_changed_file_in_directory_is_true(repository, change):
    assert not TrustedRef("main").is_modified("runs")
    change()
    assert TrustedRef("main").is_modified("runs")


def test_differs_outside_sparse_checkout_is_false(repository):
    git(repository, "sparse-checkout", "set", "elsewhere")
    assert not RUNS[1].exists()
    assert not TrustedRef("main").is_modified("runs")


@pytest.mark.parametrize("variable", ["GITHUB_WORKSPACE", "CI_PROJECT_DIR"])
def test_trusted_ref_with_different_owner_accepts_only_job_checkout(
    repository, monkeypatch, variable
):
    for name, value in (DIFFERENT_OWNER_VARIABLES | {variable: str(repository.parent)}).items():
        monkeypatch.setenv(name, value)
    with pytest.raises(InputError, match=r"(?s)another user owns it.*safe\.directory"):
        TrustedRef("main")
    monkeypatch.setenv(variable, str(repository))
    monkeypatch.chdir("runs")
    assert read_trusted_file(TrustedRef("main"), "a.json") == "a.json"
    assert not TrustedRef("main").is_modified("a.json")


@pytest.mark.parametrize("filter_spec", ["blob:none", "tree:0"])
def test_trusted_ref_in_unauthenticated_filtered_clone_raises(
    repository, serve, monkeypatch, filter_spec
):
    address = serve(create_git_handler(repository))
    git(
        repository,
        "clone",
        "--no-checkout",
        f"--filter={filter_spec}",
        f"{address}/.git",
        "../clone",
    )
    monkeypatch.chdir("../clone")
    git(".", "remote", "set-url", "origin", address.replace("//", "//me:hunter2@") + "/.git")
    trusted = TrustedRef("main")
    with pytest.raises(
        InputError, match=r"filtered clone.*Authentication failed"
    ) as exception_info:
        trusted.exists("runs/a.json") and read_trusted_file(trusted, "runs/a.json")
    assert "hunter2" not in str(exception_info.value)
