"""The texts of one case, read from its export on demand and never stored with a run."""

from evalforge_core.models.base import Model


class CaseDetails(Model):
    """The text behind a case's scores."""

    input: str | None = None
    expected: str | None = None
    actual: str | None = None
    failed_assertions: list[str] = []
    reasons: list[str] = []
    """The judges' explanations."""
    error: str | None = None
