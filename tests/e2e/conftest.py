import pytest

from action.repositories import commit, git
from support.team import write_reruns


class Repository:
    def __init__(self, directory):
        self.directory = directory
        self("init", "--initial-branch=main")
        (directory / ".gitignore").write_text("*.csv\nrerun.py\nstill-failing.json\nreport.*\n")

    def __call__(self, *arguments):
        return git(self.directory, *arguments)

    def commit(self):
        return commit(self.directory)

    def create_branch(self, name):
        self("switch", "--create", name, "main")

    def merge(self, *branches):
        self("switch", "main")
        for branch in branches:
            self("merge", "--no-edit", branch)

    def count_changed_lines(self):
        """Return the numbers of lines added and removed in the working tree."""
        return tuple(map(int, self("diff", "--numstat").split()[:2]))


@pytest.fixture
def repository(cli, tmp_path):
    return Repository(tmp_path)


@pytest.fixture
def started(cli, repository):
    """A repository with a baseline of five runs and the starter policy."""
    assert cli("init", *write_reruns()).code == 0
    repository.commit()
    return repository
