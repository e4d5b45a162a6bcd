from collections.abc import Mapping
from pathlib import Path

import pytest

from comfy_test.analysis.housekeeping import check_warnings
from comfy_test.analysis.source import PackSource


def pack(root: Path, files: Mapping[str, str | bytes]) -> PackSource:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return PackSource(root, files)


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"models/a.safetensors": ""}, ("warning", "weights")),
        ({"models/a.pt.md": "", ".cache/a.bin": ""}, None),
        ({"__init__.py": "p = '/home/me/a.png'"}, ("warning", "abs-paths")),
        ({"__init__.py": r"p = r'D:\models'"}, ("warning", "abs-paths")),
        ({"__init__.py": "'/home/me'\np = root + '/media/a'\nroutes.get('/media/list')"}, None),
        ({"__init__.py": "p = {'tooltip': '/home/me', 'font': 'C:/Windows/Fonts', 'url': 'x://a'}"}, None),
    ],
)
def test_rules(tmp_path, files, expected):
    found = check_warnings(pack(tmp_path, files))
    assert [(finding.severity, finding.code) for finding in found] == ([expected] if expected else [])
