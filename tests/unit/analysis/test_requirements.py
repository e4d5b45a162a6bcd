from collections.abc import Mapping
from pathlib import Path

import pytest

from comfy_test.analysis.requirements import all_requirements, read_requirements
from comfy_test.analysis.source import PackSource


def pack(root: Path, files: Mapping[str, str | bytes]) -> PackSource:
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return PackSource(root, files)


TEXT = "# café\n\nOpenCV_Python>=4  # why\nnumpy \\\n  <2\n--extra-index-url https://example.test/simple\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_encodings_and_line_ends_read_alike(tmp_path, encoding, newline):
    source = pack(tmp_path, {"requirements.txt": TEXT.replace("\n", newline).encode(encoding)})
    assert [(line.line, line.text, line.name, line.option) for line in read_requirements(source)] == [
        (3, "OpenCV_Python>=4", "opencv-python", None),
        (4, "numpy   <2", "numpy", None),
        (6, "--extra-index-url https://example.test/simple", None, "--extra-index-url"),
    ]


@pytest.mark.parametrize(
    ("text", "name", "parses", "option"),
    [
        ("a[x]==1; os_name == 'nt'", "a", True, None),
        ("a==1 --hash=sha256:00", "a", True, None),
        ("a @ https://example.test/a.zip#sha256=0", "a", True, None),
        ("git+https://example.test/a.git#egg=My_Lib", "my-lib", False, None),
        ("git+https://example.test/a.git", None, False, None),
        ("not a requirement", None, False, None),
        ("-e .", None, False, "-e"),
        ("--requirement=b.txt", None, False, "-r"),
        ("-rb.txt", None, False, "-r"),
        ("a\\", "a", True, None),
    ],
)
def test_a_line(tmp_path, text, name, parses, option):
    [line] = read_requirements(pack(tmp_path, {"requirements.txt": text}))
    assert (line.name, line.requirement is not None, line.option) == (name, parses, option)


def test_includes_are_followed_once_and_only_inside_the_pack(tmp_path):
    (tmp_path / "outside.txt").write_text("outside")
    files = {"requirements.txt": "a\n-r more/b.txt\n-r ../outside.txt\n", "more/b.txt": "b\n-r ../requirements.txt\n"}
    source = pack(tmp_path / "pack", files)
    assert [line.name for line in read_requirements(source) if line.name] == ["a"]
    assert [(line.file, line.name) for line in all_requirements(source) if line.name] == [
        ("requirements.txt", "a"),
        ("more/b.txt", "b"),
    ]


def test_no_file_is_no_requirements(tmp_path):
    assert all_requirements(pack(tmp_path, {})) == []
