"""The process entry point, which maps every exception to a message and an exit code."""

import gc
import glob
import os
import sys
from collections.abc import Sequence

from evalforge_ci.exit_codes import BUG, INTERRUPTED, INVALID
lazy from evalforge_ci import console
lazy from evalforge_ci.cli import run_cli
lazy from evalforge_core import EvalForgeError, PluginError
lazy from evalforge_core.flags import Flag


def run() -> None:
    """Run the `evalforge` console script."""
    # Cycle collection, during imports and at exit, takes over 10% of a small gate's time.
    gc.disable()
    code = main(expand_patterns(sys.argv[1:]) if os.name == "nt" else sys.argv[1:])
    gc.freeze()
    sys.exit(code)


def expand_patterns(arguments: Sequence[str]) -> list[str]:
    """Expand wildcards in `arguments` as a POSIX shell would. Windows shells do not."""
    expanded = []
    for argument in arguments:
        pattern = argument.replace("[", "[[]")  # Brackets are literal in Windows file names.
        matches = glob.glob(pattern) if {"*", "?"} & set(argument) else []  # noqa: PTH207
        expanded += sorted(matches) or [argument]
    return expanded


def main(arguments: Sequence[str]) -> int:
    """Run a command line and return its exit code."""
    try:
        return run_cli(arguments)
    except EvalForgeError as error:
        console.print_error(error)
        return BUG if isinstance(error, PluginError) else INVALID
    except MemoryError:
        fix = f"use a larger machine, or {Flag.METRIC}"
        console.print_error(EvalForgeError("out of memory", fix=fix))
        return INVALID
    except KeyboardInterrupt:
        return INTERRUPTED
    except Exception as error:
        cause = f"this is a bug in EvalForge: {type(error).__name__}: {error}"
        console.print_error(EvalForgeError(cause, fix="please report it"), bug=error)
        return BUG
    finally:
        console.flush()
