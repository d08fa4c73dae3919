"""A git repository whose evaluator takes no time, for the commands that evaluate revisions."""

import shutil
import subprocess

from timing import generate_input

COMMAND, RESULTS = "cp scores.csv results.csv", "results.csv"
COMMIT_COUNT = 16
SOURCE_FILE_COUNT = 1_000
FIRST_COMMIT = f"HEAD~{COMMIT_COUNT}"


def run_git(repository, *arguments):
    identity = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    command = ["git", "-C", repository, *identity, "-c", "commit.gpgsign=false", *arguments]
    return subprocess.run(command, check=True, capture_output=True, text=True).stdout


def create_repository(directory, case_count):
    """Return a new repository, in which 3% of `case_count` cases break halfway through the log."""
    repository = directory / f"repository-{case_count}"
    shutil.rmtree(repository, ignore_errors=True)
    for index in range(SOURCE_FILE_COUNT):
        path = repository / f"package_{index % 20}" / f"module_{index}.py"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(f"VALUE = {index}\n" * 400)
    (repository / ".gitignore").write_text(f"{RESULTS}\n")
    run_git(repository, "init", "--initial-branch=main")
    for index in range(COMMIT_COUNT + 1):
        kind, seed = ("suite", 1) if index <= COMMIT_COUNT // 2 else ("regressed_suite", 6)
        scores = generate_input(directory, kind, case_count, ".csv", seed)
        shutil.copy(scores, repository / "scores.csv")
        (repository / "version.txt").write_text(str(index))
        run_git(repository, "add", ".")
        run_git(repository, "commit", "-m", str(index))
    return repository


def create_push_variables(repository):
    """Return the variables of a push event, with a new bare repository as its remote."""
    remote, event = repository.with_suffix(".git"), repository.with_suffix(".event.json")
    shutil.rmtree(remote, ignore_errors=True)
    run_git(repository, "init", "--bare", remote)
    event.write_text('{"repository": {"default_branch": "main"}}')
    return {
        "GITHUB_EVENT_NAME": "push",
        "GITHUB_EVENT_PATH": event,
        "GITHUB_REF": "refs/heads/main",
        "GITHUB_SHA": run_git(repository, "rev-parse", "HEAD").strip(),
        "GITHUB_SERVER_URL": remote.parent.as_uri(),
        "GITHUB_REPOSITORY": remote.name,
    }
