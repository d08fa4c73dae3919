"""Mutation testing of the gate, digest and statistics. Run it with `nox -s mutants`.

Much of the gate is in cached properties, which mutmut skips. Mutants are compiled in memory, so
the source is never modified.
"""

import ast
import copy
import os
import resource
import signal
import sys
from importlib.machinery import SourceFileLoader
from multiprocessing import Pool
from pathlib import Path

import hypothesis.strategies  # noqa: F401 - imported once, before the forks
import pydantic.main  # noqa: F401
import pytest

ROOT = Path(__file__).parents[1]
CORE = ROOT / "packages/core/src/evalforge_core"
PACKAGES = ("alignment", "engine", "stats")
MODULES = [
    *sorted(f"{name}/{path.stem}" for name in PACKAGES for path in CORE.glob(f"{name}/[a-z]*.py")),
    "policy/defaults",
    "api/gate",
    "models/digest",
]
TESTS = [ROOT / "tests/core" / name for name in ("models", *PACKAGES, "policy")]
OPERATOR_SWAPS = {
    ast.Lt: ast.LtE, ast.LtE: ast.Lt, ast.Gt: ast.GtE, ast.GtE: ast.Gt,
    ast.Eq: ast.NotEq, ast.NotEq: ast.Eq, ast.Is: ast.IsNot, ast.IsNot: ast.Is,
    ast.In: ast.NotIn, ast.NotIn: ast.In, ast.And: ast.Or, ast.Or: ast.And,
    ast.Add: ast.Sub, ast.Sub: ast.Add, ast.Mult: ast.Div, ast.Div: ast.Mult,
}  # fmt: skip
FUNCTION_SWAPS = {"min": "max", "max": "min", "any": "all", "all": "any"}


def mutate(node):
    """Mutate `node` in place. Return False if no mutation applies."""
    if isinstance(node, ast.Compare) and type(node.ops[0]) in OPERATOR_SWAPS:
        node.ops[0] = OPERATOR_SWAPS[type(node.ops[0])]()
    elif (
        isinstance(node, ast.BinOp | ast.BoolOp | ast.AugAssign) and type(node.op) in OPERATOR_SWAPS
    ):
        node.op = OPERATOR_SWAPS[type(node.op)]()
    elif isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.Not | ast.USub):
        node.operand = ast.UnaryOp(node.op, node.operand)
    elif isinstance(node, ast.Constant) and isinstance(node.value, int | float):
        node.value = not node.value if isinstance(node.value, bool) else node.value + 1
    elif isinstance(node, ast.Name) and node.id in FUNCTION_SWAPS:
        node.id = FUNCTION_SWAPS[node.id]
    else:
        return False
    return True


def generate_mutants(module):
    nodes = list(ast.walk(ast.parse((CORE / f"{module}.py").read_text(encoding="utf-8"))))
    flags = {n.value for n in nodes if isinstance(n, ast.keyword) and n.arg in ("strict", "frozen")}
    for index, node in enumerate(nodes):
        if node not in flags and mutate(changed := copy.deepcopy(node)):
            yield module, index, f"{module}.py:{node.lineno}: {ast.unparse(changed)[:100]}"


def is_survivor(mutant):
    module, index, _ = mutant
    if child := os.fork():
        return os.waitpid(child, 0)[1] == 0
    path = CORE / f"{module}.py"
    tree = ast.parse(path.read_text(encoding="utf-8"))
    if index is not None:
        mutate(list(ast.walk(tree))[index])
    code, get_code = (
        compile(ast.fix_missing_locations(tree), path, "exec"),
        SourceFileLoader.get_code,
    )
    SourceFileLoader.get_code = lambda self, name: (
        code if Path(self.path) == path else get_code(self, name)
    )
    resource.setrlimit(resource.RLIMIT_AS, (2**32, 2**32))
    signal.alarm(60)
    for stream in (1, 2):
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    pytest_options = ["-x", "--assert=plain", "--tb=no", "-p", "no:cacheprovider"]
    os._exit(pytest.main([*pytest_options, *map(str, TESTS)]))


if __name__ == "__main__":
    os.environ["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    assert is_survivor((MODULES[0], None, "")), "the tests must pass without a mutant"
    mutants = [mutant for module in sys.argv[1:] or MODULES for mutant in generate_mutants(module)]
    survivor_count = 0
    with Pool() as pool:
        for mutant, is_alive in zip(mutants, pool.imap(is_survivor, mutants), strict=True):
            if is_alive:
                survivor_count += 1
                print(mutant[2], flush=True)
    print(f"{survivor_count} of {len(mutants)} mutants survived")
