import pytest

from comfy_test.analysis.own_tests import has_pytest_config, packages_for_tests
from comfy_test.analysis.registry.archive import archive_objections
from comfy_test.analysis.registry.metadata import metadata_objections
from comfy_test.analysis.registry.versions import lowest_allowed, version_objections
from comfy_test.analysis.source import PackSource
from tests.unit.host.samples import SAVED, write

SOUND = """[project]
name = "image-tools"
version = "1.2.0"
requires-python = ">= 3.10"
dependencies = ["comfyui-frontend-package>=1.20.0"]
classifiers = ["Operating System :: OS Independent", "Environment :: GPU :: NVIDIA CUDA"]
[project.urls]
Repository = "https://example.com/image-tools"
[tool.comfy]
PublisherId = "ann"
requires-comfyui = ">=0.3.60"
"""
LANE = {"ComfyUI": "0.3.75", "Python": "3.13.5", "the frontend": "1.30.6"}


def source_of(root, files):
    return PackSource(write(root, files), files)


def objections(root, text, **files):
    source = source_of(root, {"pyproject.toml": text, **files})
    found = (*metadata_objections(source), *version_objections(source, LANE))
    return [(each.code, each.line, each.tolerated) for each in found]


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_a_sound_pack_has_no_objection(root, saved):
    assert objections(root, saved(SOUND)) == []


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ('"ann"', '""', [("registry-metadata", 10, False)]),
        ('"ann"', '"@ann"', [("registry-metadata", 10, True)]),
        ('"image-tools"', '"image tools"', [("registry-metadata", 2, False)]),
        ('"1.2.0"', '"v1.1"', [("registry-metadata", 3, False)]),
        ('"1.2.0"', "1.2", [("registry-metadata", 3, False)]),
        ('"1.2.0"', '"3.0.0-beta.9"', []),
        ("NVIDIA CUDA", "NVIDIA CUDA :: 12", [("registry-metadata", 6, True)]),
        (">=0.3.60", ">=9.0", [("registry-metadata", 11, True), ("version-not-supported", 11, False)]),
        (">=0.3.60", "0.3.75", []),
        (">= 3.10", ">=3.14", [("version-not-supported", 4, False)]),
        (">=1.20.0", "<1.21.6", [("version-not-supported", None, False)]),
    ],
)
def test_each_fault_has_its_line(root, old, new, expected):
    assert objections(root, SOUND.replace(old, new, 1)) == expected


def test_a_dynamic_version_is_read_from_its_file(root):
    text = SOUND.replace('version = "1.2.0"', 'dynamic = ["version"]') + '[tool.comfy.version]\npath = "./v.py"'

    assert objections(root, text, **{"v.py": "__version__: str = '1.0.0'"}) == []
    assert objections(root, text, **{"v.py": "__version__ = read()"}) == [("registry-metadata", None, False)]


@pytest.mark.parametrize(
    ("declared", "lowest"),
    [
        (">=0.3", "0.3.0"),
        (">0.3.5", "0.3.6"),
        (">=0.3.1, >=0.4.0", "0.4.0"),
        ("0.3.9", "0.3.9"),
        ("<1.0.0", None),
        ("new", None),
    ],
)
def test_the_lowest_version(declared, lowest):
    assert lowest_allowed(declared) == lowest


def test_the_archive_must_have_what_is_imported_and_no_credentials(root):
    source = source_of(root, {"__init__.py": "from . import blur", "blur.py": "", "notes.py": "", ".env": "KEY=1"})
    lacking, private = archive_objections(source, {"blur.py": "git does not track it", "notes.py": "so"})

    assert (lacking.file, lacking.line, lacking.tolerated, "imports blur.py" in lacking.message) == (
        "__init__.py",
        1,
        False,
        True,
    )
    assert private.file == ".env"
    assert list(archive_objections(source, {"notes.py": "so", ".env": "so"})) == []


GROUPS = """[project]
name = "tools"
[project.optional-dependencies]
video = ["av"]
dev = ["mypy"]
[dependency-groups]
base = ["hypothesis", {include-group = "test"}]
test = ["tools[video]", {include-group = "base"}]
"""


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"pyproject.toml": GROUPS}, ["av", "hypothesis"]),
        ({"pyproject.toml": GROUPS.partition("[dependency-groups]")[0]}, ["mypy"]),
        ({"requirements-dev.txt": "", "tests/requirements.txt": ""}, ["-r", "tests/requirements.txt"]),
        ({"requirements.txt": "", "requirements-gpu.txt": ""}, []),
    ],
)
def test_the_packages_for_the_tests(root, files, expected):
    assert packages_for_tests(source_of(root, files)) == expected


def test_only_a_section_for_pytest_makes_a_config(root):
    assert not has_pytest_config(source_of(root, {"pyproject.toml": SOUND}))
    assert has_pytest_config(source_of(root, {"pyproject.toml": "[tool.pytest.ini_options]"}))
