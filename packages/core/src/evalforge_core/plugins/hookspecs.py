"""The hooks that a plugin implements, and the reporter that one of them registers."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import pluggy

lazy from evalforge_core.exports.adapter import Adapter
lazy from evalforge_core.models.report import Report

API_VERSION = 1
"""A plugin module states the version it was written for as `EVALFORGE_API`; the default is 1."""

PROJECT = "evalforge"
hookimpl = pluggy.HookimplMarker(PROJECT)
_hookspec = pluggy.HookspecMarker(PROJECT)


@dataclass(frozen=True)
class Reporter:
    """A named, pure function from a report to text."""

    name: str
    format: str
    render: Callable[[Report], str]


@_hookspec
def evalforge_adapters() -> Iterable[Adapter]:  # type: ignore[empty-body]
    """Return the plugin's adapters. Called once, when the plugin is loaded."""


@_hookspec
def evalforge_reporters() -> Iterable[Reporter]:  # type: ignore[empty-body]
    """Return the plugin's reporters. Called once, when the plugin is loaded."""
