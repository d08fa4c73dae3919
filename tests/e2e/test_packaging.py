import tomllib

import evalforge_core
from evalforge_core import __version__
from support import ROOT

BUNDLE = tomllib.loads((ROOT / "pyproject.toml").read_text())
PACKAGE_DIRECTORIES = sorted((ROOT / "packages").iterdir())
MEMBERS = [
    tomllib.loads((directory / "pyproject.toml").read_text())["project"]
    for directory in PACKAGE_DIRECTORIES
]
CORE = f"evalforge-core=={__version__}"


def test_bundle_metadata_is_union_of_members():
    project = BUNDLE["project"]
    dependencies = {dependency for member in MEMBERS for dependency in member["dependencies"]}
    assert set(project["dependencies"]) == dependencies - {CORE}
    points = [member["entry-points"]["evalforge"].items() for member in MEMBERS]
    assert sorted(project["entry-points"]["evalforge"].items()) == sorted(
        p for member_points in points for p in member_points
    )
    assert [project["scripts"]] == [member["scripts"] for member in MEMBERS if "scripts" in member]


def test_members_have_local_version_that_no_index_serves():
    assert __version__.endswith("+src")
    assert {project["version"] for project in (BUNDLE["project"], *MEMBERS)} == {__version__}
    assert not any("evalforge" in dependency for dependency in BUNDLE["project"]["dependencies"])
    assert all(CORE in m["dependencies"] for m in MEMBERS if m["name"] != "evalforge-core")


def test_every_package_is_bundled_and_typed():
    packages = {
        ROOT / path for path in BUNDLE["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    }
    assert packages == {marker.parent for marker in ROOT.glob("packages/*/src/*/py.typed")}
    assert len(packages) == len(MEMBERS)


def test_every_public_name_resolves():
    assert all(hasattr(evalforge_core, name) for name in evalforge_core.__all__)
