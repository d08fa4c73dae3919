"""`evalforge plugins`."""

from evalforge_ci import console
from evalforge_ci.exit_codes import PASSED
from evalforge_core import Plugins
from evalforge_core.flags import Flag
from evalforge_core.reporting import aligned


def run_command() -> int:
    """List the adapters, reporters and failed plugins.

    \b
    Example:
      evalforge plugins
    """
    registry = Plugins()
    loaded = registry.load()
    adapters, reporters = [], []
    for plugin in loaded:
        for adapter in plugin.adapters:
            adapters.append([adapter.name, plugin.origin, adapter.formats])
            for name, text in adapter.options.items():
                adapters.append(["", "", f"{Flag.ADAPTER_OPTION} {name}=...: {text}"])
        for reporter in plugin.reporters:
            reporters.append([reporter.name, plugin.origin, reporter.format])
    sections = {
        f"Adapters ({Flag.ADAPTER} NAME)": aligned(adapters),
        "Reporters (--report NAME=PATH)": aligned(reporters),
        "Failed to load": aligned([[p.name, p.origin, p.failure] for p in loaded if p.failure]),
        "Name clashes": registry.clashes(),
    }
    for title, lines in sections.items():
        if lines:
            console.print_lines([title, *(f"  {line}" for line in lines)])
    return PASSED
