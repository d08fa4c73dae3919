"""A job whose index is on loopback, with a fake EvalForge that records its invocation."""

import hashlib
import json
import shutil
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler

from uv import find_uv_bin

from action.composite import ROOT, run_action

PROJECT = """
[build-system]
requires = ["backend"]
build-backend = "backend"
[project]
name = "fake"
version = "1"
[tool.hatch.build.targets.wheel]
packages = ["src/evalforge_ci"]
"""
BUILD_BACKEND = """
import pathlib, zipfile
def build_wheel(wheel_directory, config_settings=None, metadata_directory=None):
    with zipfile.ZipFile(f"{wheel_directory}/fake-1-py3-none-any.whl", "w") as wheel:
        for path in pathlib.Path("src").rglob("*.py"):
            wheel.write(path, path.relative_to("src"))
        info = "fake-1.dist-info"
        wheel.writestr(f"{info}/METADATA", "Metadata-Version: 2.1\\nName: fake\\nVersion: 1\\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\\nRoot-Is-Purelib: true\\n")
        wheel.writestr(f"{info}/RECORD", "")
    return "fake-1-py3-none-any.whl"
"""
PASSING_GATE = """
import json, os, pathlib, sys, needed
pathlib.Path("invocation.json").write_text(json.dumps([sys.prefix, sys.argv, dict(os.environ)]))
for word in sys.argv:
    if word.startswith("--report="):
        pathlib.Path(word.split("=", 2)[2]).write_text(os.environ.get("REPORT", "{}"))
"""


class FakeJob:
    def __init__(self, directory, workspace, serve):
        self.checkout, self.temp_directory, self.workspace = (
            directory / "my action",
            directory / "my temp",
            workspace,
        )
        for part in ("integrations/action", "packages/ci/src"):
            shutil.copytree(ROOT / part, self.checkout / part)
        self.index = directory / "index"
        for path in (self.checkout / "src/evalforge_ci", self.checkout / "requirements"):
            path.mkdir(parents=True)
        (self.checkout / "pyproject.toml").write_text(PROJECT)
        self.set_gate(PASSING_GATE)
        win32_digest = self.publish_wheel(
            "needed", {"needed.py": "exit(9)"}, tag="cp27-cp27m-win32"
        )
        digest = self.publish_wheel("needed", {"needed.py": ""})
        (self.checkout / "requirements" / "runtime.txt").write_text(
            f"needed==1 \\\n    --hash=sha256:{win32_digest} \\\n    --hash=sha256:{digest}\n"
            f"unneeded==1 ; python_version < '3' \\\n    --hash=sha256:{digest}\n"
        )
        digest = self.publish_wheel(
            "uv", {"uv-1.data/scripts/uv": f'#!/bin/sh\n"{find_uv_bin()}" "$@"'}
        )
        (self.checkout / "requirements/installer.txt").write_text(f"uv==1 --hash=sha256:{digest}")
        digest = self.publish_wheel("backend", {"backend.py": BUILD_BACKEND})
        (self.checkout / "requirements/build.txt").write_text(f"backend==1 --hash=sha256:{digest}")
        self.url = serve(partial(SimpleHTTPRequestHandler, directory=self.index))

    def set_gate(self, code):
        (self.checkout / "src" / "evalforge_ci" / "__main__.py").write_text(code)

    def publish_wheel(self, name, files, *, version=1, tag="py3-none-any", dependencies=()):
        path = self.index / name.replace("_", "-") / f"{name}-{version}-{tag}.whl"
        path.parent.mkdir(parents=True, exist_ok=True)
        info = f"{name}-{version}.dist-info"
        metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
        files = files | {
            f"{info}/METADATA": metadata
            + "".join(f"Requires-Dist: {dependency}\n" for dependency in dependencies),
            f"{info}/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
            f"{info}/RECORD": "",
        }
        with zipfile.ZipFile(path, "w") as wheel:
            for member, text in files.items():
                entry = zipfile.ZipInfo(member)
                entry.external_attr = 0o100755 << 16
                wheel.writestr(entry, text)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        with (path.parent / "index.html").open("a") as page:
            page.write(f'<a href="{path.name}#sha256={digest}">{path.name}</a>\n')
        return digest

    def run(self, inputs=None, **variables):
        defaults = {"PIP_CONFIG_FILE": "/dev/null", "PIP_EXTRA_INDEX_URL": "", "PIP_FIND_LINKS": ""}
        defaults |= {"PIP_INDEX_URL": self.url, "PIP_NO_CACHE_DIR": "1"}
        inputs = {"candidate": "candidate.json"} | (inputs or {})
        return run_action(
            self.workspace, self.temp_directory, inputs, defaults | variables, self.checkout
        )

    def read_invocation(self):
        """Return the gate's sys.prefix, sys.argv and environment."""
        return json.loads((self.workspace / "invocation.json").read_text())
