"""The Action's inputs, which action.yml passes as EVALFORGE_INPUT_* variables."""

import hashlib
import os
import re
import shlex
import sys
from collections.abc import Mapping
from pathlib import Path

import runner
from outcome import NoVerdictError

PATH_INPUTS = ("candidate", "baseline", "policy")
REPORTS = ("json", "junit", "sarif", "markdown", "html")
PUBLISH_INPUTS = ("job-summary", "comment")
FLAGS = ("details", "no-default-slices", "verbose")
SINGLE_CONVERSION_OPTIONS = (
    *("from", "id-column", "label-from", "producer-version"),
    *("source-revision", "dataset-fingerprint", "metric-version"),
)
LIST_CONVERSION_OPTIONS = ("metric", "higher", "lower", "slice-by", "option")
SINGLE_OPTIONS = (
    *("policy", "results", "recheck-timeout", "recheck-budget"),
    *SINGLE_CONVERSION_OPTIONS,
)
LIST_OPTIONS = ("suite", "baseline", "recheck", "control", "only", "case", *LIST_CONVERSION_OPTIONS)
SHELL_OPTIONS = ("command", "setup", "recheck-with", "control-with")
_PREFIX = "EVALFORGE_INPUT_"


def pop_token() -> str:
    """Read the token from stdin, and unset every environment variable whose value it is."""
    token = sys.stdin.read().strip()
    for name in [name for name, value in os.environ.items() if token and value == token]:
        del os.environ[name]
    return token


def pop_inputs() -> Inputs:
    """Return the inputs and unset their variables, so that no evaluator inherits them."""
    inputs = Inputs(dict(os.environ))
    for name in [name for name in os.environ if name.startswith(_PREFIX)]:
        del os.environ[name]
    return inputs


class Inputs:
    def __init__(self, variables: Mapping[str, str]) -> None:
        self._variables = variables

    def __getitem__(self, name: str) -> str:
        return self._variables.get(_PREFIX + name.upper().replace("-", "_"), "").strip()

    def get_lines(self, name: str) -> list[str]:
        return [line.strip() for line in self[name].splitlines() if line.strip()]

    @property
    def reports(self) -> dict[str, str]:
        return {name: self[name] for name in REPORTS if self[name]}

    @property
    def runs_evaluator(self) -> bool:
        return self["run"] not in ("", "false") or bool(self["command"])

    @property
    def gate_key(self) -> str:
        """The identifier of this gate's comment and SARIF category."""
        job = [self._variables.get(name, "") for name in ("GITHUB_WORKFLOW", "GITHUB_JOB")]
        targets = [*(self[name] for name in PATH_INPUTS), *self.get_lines("suite")]
        targets += filter(None, (self[name] for name in ("run", "command", "only", "case")))
        parts = [self["comment-key"]] if self["comment-key"] else job + targets
        return hashlib.sha256(ascii(parts).encode()).hexdigest()[:16]

    def validate(self) -> None:
        for name in (*PUBLISH_INPUTS, *filter(self.get_lines, (*FLAGS, "accept-changes"))):
            if self[name] not in ("true", "false"):
                raise NoVerdictError(
                    f"the input `{name}` is {self[name]!r}", fix="use true or false"
                )
        for name in (
            "candidate",
            *REPORTS,
            *SINGLE_OPTIONS,
            "trusted-ref",
            "against",
            "approval-label",
        ):
            if len(self[name].splitlines()) > 1:
                shard_hint = ", and merge shards with `evalforge convert`" * (name == "candidate")
                raise NoVerdictError(
                    f"the input `{name}` has several lines", fix=f"give one value{shard_hint}"
                )
        self._validate_mode()
        self._validate_history_branch()
        for name, path in self.reports.items():
            # The command writes through a link, and a pull request may have made this one.
            if Path(path).is_symlink() and not path.startswith(("/dev/", "/proc/")):
                raise NoVerdictError(
                    f"the input `{name}` names a symlink, {path!r}",
                    fix="remove the link, or name another path for the report",
                )

    def _validate_mode(self) -> None:
        """Reject a combination of inputs that belongs to neither `gate` nor `run`."""
        self.parse_evaluator()
        sources = [name for name in ("run", "command", "candidate") if self[name]]
        if self["run"] == "false":
            sources.remove("run")
        if len(sources) > 1:
            cause = f"the inputs `{sources[0]}` and `{sources[1]}` are both set"
            raise NoVerdictError(cause, fix="set one of `run`, `command` and `candidate`")
        if bool(self["command"]) != bool(self["results"]):
            cause = "only one of the inputs `command` and `results` is set"
            raise NoVerdictError(cause, fix="set both, or name an existing export in `candidate`")
        for name in ("against", "setup"):
            if self[name] and not self.runs_evaluator:
                cause = f"the input `{name}` needs `run` or `command`"
                raise NoVerdictError(cause, fix="set one of them, or use `control-with`")

    def _validate_history_branch(self) -> None:
        if not (branch := self["history-branch"]):
            return
        fix = "name a branch for the history alone, such as evalforge-history"
        if branch.casefold() == runner.get_default_branch().casefold():
            cause = f"the input `history-branch` is the default branch, {branch!r}"
            raise NoVerdictError(cause, fix=fix)
        if not re.fullmatch(r"(?!refs/|(true|false)$)\w[\w./-]*", branch):
            cause = f"the input `history-branch` is {branch!r}, which is not a branch name"
            raise NoVerdictError(cause, fix=fix)

    def parse_evaluator(self) -> list[str]:
        """Return the evaluator's name and arguments from `run`, or [] if it names none."""
        if self["run"] in ("", "true", "false"):
            return []
        try:
            name, *arguments = shlex.split(self["run"].replace("\\\n", ""))
        except ValueError as error:
            cause = f"the input `run` cannot be split into arguments: {error}"
            raise NoVerdictError(cause, fix="quote it as for a POSIX shell") from None
        return [name, *arguments[arguments[:1] == ["--"] :]]

    def build_arguments(self) -> list[str]:
        """Return the subcommand and its options, in a form where no value parses as a flag."""
        arguments = ["run" if self.runs_evaluator else "gate"]
        arguments += [f"./{p}" if p.startswith("-") else p for p in self.get_lines("candidate")]
        for name in (*REPORTS, *SINGLE_OPTIONS, *LIST_OPTIONS):
            arguments += [f"--{name}={line}" for line in self.get_lines(name)]
        arguments += [f"--{name}={self[name]}" for name in SHELL_OPTIONS if self[name]]
        return arguments + [f"--{name}" for name in FLAGS if self[name] == "true"]

    def build_record_options(self, suite: str) -> list[str]:
        """Return the options with which `evalforge record` reads a run as the gate does."""
        names = (*SINGLE_CONVERSION_OPTIONS, *LIST_CONVERSION_OPTIONS)
        options = [f"--{name}={line}" for name in names for line in self.get_lines(name)]
        if suite:
            options.append(f"--suite={suite}")
        elif self["baseline"] or self["policy"]:  # With either, the default baseline is unused.
            options.append(f"--baseline={next(iter(self.get_lines('baseline')), os.devnull)}")
        return options + ["--no-default-slices"] * (self["no-default-slices"] == "true")
