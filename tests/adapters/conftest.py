import pytest

from evalforge_core import ConvertOptions, load_run
from support import EXPORTS, read_json, write_json


@pytest.fixture
def load_edited(tmp_path):
    """Return a loader for export `name`, which `change` mutates or returns a replacement for."""

    def convert(name, change=lambda document: None, **options):
        document = read_json(EXPORTS / name)
        path = write_json(tmp_path / "edited.json", change(document) or document)
        return load_run(path, ConvertOptions(**options))

    return convert
