from pathlib import Path

from evalforge_core.testing import AdapterContract


class TestTap(AdapterContract):
    adapter = "tap"
    samples = sorted((Path(__file__).parents[1] / "samples").glob("*.tap"))
