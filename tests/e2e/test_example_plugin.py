import subprocess
import sys

from uv import find_uv_bin

from support import ROOT, read_json
from support.docs import TUTORIAL, assert_console_blocks_match


def test_example_plugin_in_fresh_environment_follows_tutorial(tmp_path):
    scripts, plugin = tmp_path / "venv/bin", ROOT / "examples/plugin"
    uv = [find_uv_bin(), "--quiet"]
    subprocess.run([*uv, "venv", "-p", sys.executable, scripts.parent], check=True)
    pins = ["-c", ROOT / "requirements/dev.txt"]
    install = [
        *uv,
        "pip",
        "install",
        "-p",
        scripts / "python",
        "--refresh-package",
        "evalforge-suite",
    ]
    subprocess.run([*install, *pins, ROOT, plugin, "pytest"], check=True)
    (tmp_path / "examples").symlink_to(ROOT / "examples")

    def call(*arguments, program="evalforge"):
        result = subprocess.run(
            [scripts / program, *arguments], cwd=tmp_path, capture_output=True, text=True
        )
        return result.returncode, result.stdout

    assert_console_blocks_match(TUTORIAL, call)
    assert read_json(tmp_path / "badge.json")["color"] == "red"
    code, output = call("explain", plugin / "samples/regressed.tap", "refunds: gift card")
    assert (code, "nothing can be returned" in output) == (0, True), output
    code, output = call("-q", "-p", "no:cacheprovider", plugin / "tests", program="pytest")
    assert (code, "7 passed" in output) == (0, True), output
