import pytest

from comfy_test.analysis.portability import unportable_imports
from comfy_test.analysis.source import PackSource
from tests.e2e.harness import write


@pytest.mark.parametrize(
    ("code", "requirements", "expected"),
    [
        ("import os\nfrom pkg_resources import parse_version\n", "setuptools\n", [("pkg_resources", 2)]),
        ("import pkg_resources\n", "SetupTools<81\r\n", []),
        ("import distutils.util\n", "", [("distutils", 1)]),
        ("import distutils.util\n", "setuptools\n", []),
        ("import imghdr\n", "standard-imghdr\n", []),
        ("def choose():\n    import tkinter\n", "", [("tkinter", 2)]),
        ("def lock():\n    import fcntl\n", "", []),
        ("def lock():\n    import fcntl\nimport fcntl\n", "", [("fcntl", 3)]),
        ("import sys\nif sys.platform != 'win32':\n    import fcntl\n", "", []),
        ("try:\n    import pkg_resources\nexcept ImportError:\n    pass\n", "", []),
    ],
)
def test_an_unguarded_import_that_some_users_lack_is_found(tmp_path, code, requirements, expected):
    files = {"__init__.py": code, "requirements.txt": requirements}

    found = unportable_imports(PackSource(write(tmp_path, files), files))

    assert [(use.module, use.line) for use, _ in found] == expected
