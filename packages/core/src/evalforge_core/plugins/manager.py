"""Discovers plugins by entry point and loads each separately, so one cannot break another."""

import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property, lru_cache
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal, get_args

import pluggy

from evalforge_core.errors import EvalForgeError, InputError, PluginError
from evalforge_core.plugins import hookspecs
from evalforge_core.plugins.hookspecs import API_VERSION, Reporter
from evalforge_core.text import quote, suggest
lazy from evalforge_core.exports.adapter import Adapter
lazy from evalforge_core.models.report import Report

Kind = Literal["adapter", "reporter"]
_HOOK_NAMES = ("evalforge_adapters", "evalforge_reporters")


@dataclass
class Plugin:
    """One entry point: what it registers, or why it failed to load."""

    entry_point: EntryPoint
    adapters: list[Adapter] = field(default_factory=list)
    reporters: list[Reporter] = field(default_factory=list)
    failure: str | None = None

    @property
    def name(self) -> str:
        return self.entry_point.name

    @cached_property
    def origin(self) -> str:
        """The distribution's name and version."""
        distribution = self.entry_point.dist
        return f"{distribution.name} {distribution.version}" if distribution else "unknown"


class Plugins:
    """The installed plugins, each loaded on first use."""

    def __init__(self) -> None:
        self._loaded: dict[int, Plugin] = {}

    @cached_property
    def _entry_points(self) -> list[EntryPoint]:
        return _discover_entry_points(tuple(map(_get_path_state, sys.path)))

    def load(self, name: str | None = None) -> list[Plugin]:
        """Load all plugins, or those whose entry point is called `name`."""
        return [self._load(point) for point in self._entry_points if name in (None, point.name)]

    def _load(self, entry_point: EntryPoint) -> Plugin:
        # Keyed by identity: the entry points of two distributions can be equal.
        if id(entry_point) not in self._loaded:
            self._loaded[id(entry_point)] = _load_plugin(entry_point)
        return self._loaded[id(entry_point)]

    def clashes(self) -> list[str]:
        """Describe each name that is registered twice."""
        return [
            _describe_clash(kind, name, registrations)
            for kind in get_args(Kind)
            for name, registrations in _group_by_name(self.load(), kind).items()
            if len(registrations) > 1
        ]

    def adapters(self) -> list[Adapter]:
        return [adapter for plugin in self.load() for adapter in plugin.adapters]

    def adapter(self, name: str) -> Adapter:
        # Only the plugin called `name` is needed, and other distributions', which may clash.
        distributions = [point.dist for point in self._entry_points if point.name == name]
        points = [p for p in self._entry_points if p.name == name or p.dist not in distributions]
        adapter: Adapter = self._resolve("adapter", name, list(map(self._load, points)))
        return adapter

    def reporter(self, name: str) -> Reporter:
        reporter: Reporter = self._resolve("reporter", name, self.load(name))
        return reporter

    def render(self, report: Report, name: str) -> str:
        """Render `report` with the reporter called `name`."""
        reporter = self.reporter(name)
        with wrap_plugin_errors("reporter", name):
            text = reporter.render(report)
            if not isinstance(text, str):
                raise TypeError(f"it returned {type(text).__name__}, not text")
        return text

    def _resolve(self, kind: Kind, name: str, plugins: list[Plugin]) -> Any:
        """Find `name` in `plugins`, and load the other plugins only if it is not there."""
        if name not in _group_by_name(plugins, kind):
            plugins = self.load()
        registry = _group_by_name(plugins, kind)
        if registrations := registry.get(name):
            if len(registrations) > 1:
                cause = _describe_clash(kind, name, registrations)
                raise InputError(cause, fix="uninstall one of them")
            return registrations[0][1]
        if failed := next((p for p in plugins if p.failure and p.name == name), None):
            cause = f"the plugin {quote(name)} ({failed.origin}) failed to load: {failed.failure}"
            raise PluginError(cause, fix="update or reinstall it")
        raise InputError(
            f"no {kind} is named {quote(name)}. {suggest(name, registry)}"
            + describe_load_failures(plugins),
            fix="`evalforge plugins` lists what is installed",
        )


@contextmanager
def wrap_plugin_errors(kind: Kind, name: str, *allowed: type[BaseException]) -> Iterator[None]:
    """Re-raise all but `allowed` as PluginError. Even `sys.exit(0)` must not pass a gate."""
    propagated: tuple[type[BaseException], ...] = (EvalForgeError, MemoryError, *allowed)
    try:
        yield
    except propagated:
        raise
    except (Exception, SystemExit) as error:
        cause = f"the {kind} {quote(name)} failed: {type(error).__name__}: {error}"
        raise PluginError(cause, fix="report this to the plugin's author") from error


def describe_load_failures(plugins: Iterable[Plugin]) -> str:
    return "".join(
        f" The plugin {quote(plugin.name)} failed to load ({plugin.failure})."
        for plugin in plugins
        if plugin.failure
    )


def _get_path_state(entry: str) -> object:
    """Return a value that changes when a distribution is added to the `sys.path` `entry`."""
    try:
        status = os.stat(entry or os.curdir)  # noqa: PTH116
    except OSError:
        return None
    return entry, status.st_ino, status.st_mtime_ns


@lru_cache(maxsize=1)
def _discover_entry_points(cache_key: object) -> list[EntryPoint]:
    return sorted(entry_points(group=hookspecs.PROJECT), key=lambda p: (p.name, p.value))


def _load_plugin(entry_point: EntryPoint) -> Plugin:
    try:
        module = entry_point.load()
        # The hook functions are in the cache key, so a reloaded module is registered again.
        hooks = tuple(getattr(module, name, None) for name in _HOOK_NAMES)
        return Plugin(entry_point, *_register_module(module, hooks))
    except PluginError as error:
        return Plugin(entry_point, failure=error.cause)
    except (Exception, SystemExit) as error:
        return Plugin(entry_point, failure=f"{type(error).__name__}: {error}")


@cache
def _register_module(module: object, cache_key: object) -> tuple[list[Adapter], list[Reporter]]:
    if (version := getattr(module, "EVALFORGE_API", 1)) != API_VERSION:
        raise PluginError(f"it is built for plugin API {version}, and this is {API_VERSION}")
    manager = pluggy.PluginManager(hookspecs.PROJECT)
    manager.add_hookspecs(hookspecs)
    manager.register(module)
    try:
        manager.check_pending()
    except pluggy.PluginValidationError:
        name = min(vars(manager.hook).keys() - _HOOK_NAMES)
        raise PluginError(f"unknown hook {quote(name)}. {suggest(name, _HOOK_NAMES)}") from None
    adapters = [item for items in manager.hook.evalforge_adapters() for item in items]
    reporters = [item for items in manager.hook.evalforge_reporters() for item in items]
    if not adapters and not reporters:
        raise PluginError("it registers nothing: is @hookimpl missing from its hook?")
    for item, base in [(a, Adapter) for a in adapters] + [(r, Reporter) for r in reporters]:
        if not isinstance(item, base) or not isinstance(getattr(item, "name", None), str):
            raise PluginError(f"its hook must return {base.__name__} instances that have a name")
    return adapters, reporters


def _group_by_name(plugins: Iterable[Plugin], kind: Kind) -> dict[str, list[tuple[Plugin, Any]]]:
    registry: dict[str, list[tuple[Plugin, Any]]] = {}
    for plugin in plugins:
        for item in plugin.adapters if kind == "adapter" else plugin.reporters:
            registry.setdefault(item.name, []).append((plugin, item))
    return registry


def _describe_clash(kind: Kind, name: str, registrations: list[tuple[Plugin, Any]]) -> str:
    origins = " and ".join(plugin.origin for plugin, _ in registrations)
    return f"the {kind} name {quote(name)} is registered by both {origins}"
