"""The result of a run of the Action."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from runner import sanitize_text

PASSED, BLOCKED, INVALID, BUG = 0, 1, 2, 3
NOT_EVALUATED = "not_evaluated"
_MAX_CAUSE_LENGTH = 3000
_ACCEPT_FLAG_ADVICE = re.compile(r"gate (it )?with `?--accept-changes`?")


class Outcome(NamedTuple):
    exit_code: int
    markdown: str
    reason: str
    checks: Sequence[dict[str, Any]] = ()
    status: str = NOT_EVALUATED
    error_message: str = ""
    next_steps: Sequence[dict[str, str]] = ()
    exports: Mapping[str, str] = frozendict()
    """The export that `evalforge run` kept for each suite, or for "" without suites."""

    def add_warning(self, warning: str) -> Outcome:
        """Return a copy with `warning` below the heading of `markdown`."""
        heading, _, body = self.markdown.partition("\n")
        return self._replace(markdown=f"{heading}\n\n> {sanitize_text(warning)}\n{body}")

    def replace_accept_flag(self, label: str) -> Outcome:
        """Return a copy whose advice names `label` instead of `--accept-changes`."""
        advice = f"add the label `{sanitize_text(label)}` to the pull request"
        markdown = self.markdown
        for step in self.next_steps:
            # Match by purpose, since Markdown truncates a long command.
            if "--accept-changes" in step["command"].split():
                pattern = rf"(?im)^(- \*\*{re.escape(step['purpose'])}:\*\*) .*$"
                markdown = re.sub(pattern, lambda match: f"{match[1]} {advice}.", markdown)
        markdown, error_message = (
            _ACCEPT_FLAG_ADVICE.sub(lambda _: f"have a reviewer {advice}", text)
            for text in (markdown, self.error_message)
        )
        return self._replace(markdown=markdown, error_message=error_message)


class NoVerdictError(Exception):
    """The gate produced no verdict. `exit_code` is INVALID or BUG."""

    def __init__(self, cause: str, *, fix: str = "", exit_code: int = INVALID) -> None:
        super().__init__(cause.strip()[:_MAX_CAUSE_LENGTH] + (fix and f"\nFix: {fix}"))
        self.exit_code = exit_code

    def to_outcome(self) -> Outcome:
        lines = [sanitize_text(line) for line in str(self).splitlines()]
        # Unlike a fence, an indented code block cannot be closed by its content.
        block = "".join(f"    {line}\n" for line in lines)
        markdown = (
            "## ⛔ EvalForge: NO VERDICT\n\n"
            f"The gate could not decide (exit code {self.exit_code}).\n\n{block}"
        )
        return Outcome(self.exit_code, markdown, lines[0], error_message="\n".join(lines))
