import io
import tarfile

import pytest

from comfy_test.errors import BrokenError
from comfy_test.host.output import collect
from tests.unit.host.samples import write


def outbox(*names, kind=tarfile.REGTYPE, target=""):
    file = io.BytesIO()
    with tarfile.open(fileobj=file, mode="w") as archive:
        for name in names:
            member = tarfile.TarInfo(f"outbox/{name}")
            member.type, member.linkname, member.mode = kind, target, 0o4777
            member.size = 600 if kind == tarfile.REGTYPE else 0
            archive.addfile(member, io.BytesIO(b"x" * member.size))
    return file.getvalue()


def unpacked(content, tmp_path):
    """What was refused, and every file that is now anywhere in `tmp_path`."""
    with collect.received([content[:100], content[100:]]) as archive:
        refused = collect.unpack(archive, tmp_path / "run/lane")
    return refused, sorted(path.name for path in tmp_path.rglob("*") if path.is_symlink() or not path.is_dir())


def test_media_and_a_hooks_files_land_as_plain_files(tmp_path):
    content = outbox("screenshots/мой поток.png", "videos/a/driver.mp4", "outputs/a/1.png", "hook/report.csv")
    assert unpacked(content, tmp_path) == ([], ["1.png", "driver.mp4", "report.csv", "мой поток.png"])
    file = tmp_path / "run/lane/hook/report.csv"
    assert (file.read_bytes(), file.stat().st_mode & 0o7111) == (b"x" * 600, 0)


@pytest.mark.parametrize(
    "name",
    [
        *("../up", "a/../../up", "/absolute", "a//b", "..\\up", "C:/x", "a\nb", "trailing.", "x" * 300),
        *("results.json", "Results.JSON", "deep/results.json", "results.json/a", "index.html", "events.jsonl"),
        *("session.log", "comfy-test.toml", "logs/a.log", "videos/a/metadata.json", "screenshots/a.html", ".git/a"),
    ],
    ids=lambda name: name[:30],
)
def test_names_that_leave_the_folder_or_are_the_hosts(tmp_path, name):
    assert unpacked(outbox(name, "fine.txt"), tmp_path) == ([ascii(name)], ["fine.txt"])


@pytest.mark.parametrize("kind", [tarfile.SYMTYPE, tarfile.LNKTYPE, tarfile.FIFOTYPE, tarfile.CHRTYPE])
def test_only_plain_files_land(tmp_path, kind):
    assert unpacked(outbox("a", kind=kind, target=str(tmp_path)), tmp_path) == (["'a'"], [])


def test_nothing_is_overwritten(tmp_path):
    write(tmp_path, {"run/lane/a": "first"})
    assert unpacked(outbox("a", "a/b"), tmp_path) == (["'a'", "'a/b'"], ["a"])
    assert (tmp_path / "run/lane/a").read_text() == "first"


@pytest.mark.parametrize("size", [0, 200, 700])
def test_an_archive_that_was_cut_short_is_broken(tmp_path, size):
    with pytest.raises(BrokenError, match="did not arrive whole"):
        unpacked(outbox("a")[:size], tmp_path)


def test_the_size_limit(tmp_path, monkeypatch):
    monkeypatch.setattr(collect, "MAX_OUTPUT_BYTES", 500)
    with pytest.raises(BrokenError, match="was not collected"):
        unpacked(outbox("a"), tmp_path)
