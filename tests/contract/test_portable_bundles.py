import io
import subprocess

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.portable import _seven_zip, find_bundle, version_in
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import write
from tests.e2e.releases import pack_bundle, releases


@pytest.fixture
def archives(tmp_path, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(tmp_path / "a cache, é"))

    def made(tag):
        files = {"python_embeded/python.exe": b"MZ" + b"\xe8\0\0\0\0" * 99, "ComfyUI/main.py": tag}
        return pack_bundle(write(tmp_path / tag / "ComfyUI_windows_portable", files), tmp_path / f"{tag}.7z")

    return {tag: made(tag) for tag in ("v0.3.70", "v0.3.75")}


def find(version, url, **options):
    return find_bundle(version, Sources(portable_releases=url), Journal(io.StringIO()), **options)


def test_a_version_is_downloaded_once_however_it_is_spelled(archives):
    assert b"BCJ2" in subprocess.check_output([_seven_zip(), "l", archives["v0.3.70"]])
    with releases(archives) as (url, asked):
        [found] = {find(version, url) for version in ("v0.3.70", "0.3.70", " V0.3.70 ")}

    assert (found.folder / "ComfyUI/main.py").read_text() == version_in(found.source) == "v0.3.70"
    assert len(asked) == 1


def test_latest_is_the_newest_release_and_outlasts_the_connection(archives):
    with releases(archives) as (url, _):
        newest = find(None, url)
        assert newest.identity != find("v0.3.70", url).identity

    assert version_in(newest.source) == "v0.3.75"
    assert find("Latest", url, refresh=True) == newest


@pytest.mark.parametrize(("version", "words"), [("v0.1.0", "There is no http"), ("../x", "Name a release")])
def test_a_version_that_is_none_is_the_configs_fault(archives, version, words):
    with releases(archives) as (url, _), pytest.raises(ConfigError, match=words):
        find(version, url)


def test_a_damaged_archive_is_broken_and_not_kept(archives):
    whole = archives["v0.3.75"].read_bytes()
    archives["v0.3.75"].write_bytes(whole[:-20])
    with releases(archives) as (url, _):
        with pytest.raises(BrokenError, match="7-Zip says"):
            find("v0.3.75", url)
        archives["v0.3.75"].write_bytes(whole)
        assert find("v0.3.75", url).folder.is_dir()


def test_an_archive_of_something_else(archives, tmp_path):
    other = pack_bundle(write(tmp_path / "other", {"a.txt": ""}), tmp_path / "other.7z")
    with releases({"v1.0": other}) as (url, _), pytest.raises(BrokenError, match="it has no ComfyUI_windows_portable"):
        find("v1.0", url)


def test_no_seven_zip(archives, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.delenv("PROGRAMFILES", raising=False)
    with releases(archives) as (url, asked), pytest.raises(BrokenError, match="needs 7-Zip"):
        find("v0.3.75", url)
    assert asked == []


@pytest.mark.parametrize("damaged", ["../sha256", "../../.latest", "ComfyUI/main.py"])
def test_a_damaged_bundle_is_fetched_again(archives, damaged):
    with releases(archives) as (url, _):
        before = find(None, url)
        (before.folder / damaged).write_bytes(b"\xff")

        assert find(None, url) == before
    assert (before.folder / "ComfyUI/main.py").read_text() == "v0.3.75"
