"""The first step of scripts/setup.sh, on a Python with no pip."""

import hashlib
import os
import zipfile

import pytest

from scripts.get_uv import LOCK, install, wheel_for


@pytest.mark.parametrize(
    ("system", "machine", "has_glibc", "tag"),
    [
        ("Linux", "x86_64", True, "manylinux_2_17_x86_64"),
        ("Linux", "aarch64", True, "manylinux_2_17_aarch64"),
        ("Linux", "x86_64", False, "musllinux_1_1_x86_64"),
        ("Darwin", "arm64", False, "_arm64.whl"),
        ("Darwin", "x86_64", False, "_x86_64.whl"),
        ("Windows", "AMD64", False, "win_amd64"),
    ],
)
def test_the_lock_has_a_uv_for_each_host(system, machine, has_glibc, tag):
    url, sha256 = wheel_for(LOCK.read_text(), system, machine, has_glibc)

    assert (tag in url, "macosx" in url, len(sha256)) == (True, system == "Darwin", 64)


def test_only_the_pinned_file_is_installed(tmp_path):
    wheel, folder = tmp_path / "uv.whl", tmp_path / "bin"
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr("uv-1.data/scripts/uv", "the program")
        archive.writestr("uv-1.data/scripts/uvx", "another")
    with pytest.raises(SystemExit, match="its hash differs"):
        install(wheel.as_uri(), "0" * 64, folder)
    assert not folder.exists()

    install(wheel.as_uri(), hashlib.sha256(wheel.read_bytes()).hexdigest(), folder)
    assert [(file.name, file.read_text(), os.access(file, os.X_OK)) for file in folder.iterdir()] == [
        ("uv", "the program", True)
    ]
