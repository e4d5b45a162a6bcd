import os
import tarfile

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.io.archive import Member, archive_of
from comfy_test.host.io.git import Git
from comfy_test.host.pack import files
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import commit, git, write

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


def listing(root, **options):
    return files.list_files(root, Git(Sources()), **options)


def test_what_git_tracks_is_never_ignored(root):
    commit(root, {"dist/kept.js": "", "a.log": ""})
    write(root, {".gitignore": "dist/\n*.log", "dist/new.js": "", "b.log": "", "new.py": "", "__pycache__/a.pyc": ""})
    assert listing(root).paths == (".gitignore", "a.log", "dist/kept.js", "new.py")


def test_a_deleted_file_and_an_empty_folder_are_absent(root):
    commit(root, {"gone.py": "", "a.py": ""})
    (root / "gone.py").unlink()
    (root / "empty").mkdir()
    assert [member.name for member in listing(root).members] == ["a.py"]


def test_the_run_bit_is_gits_where_git_has_one(root):
    commit(root, {"git-says-yes": "", "git-says-no": ""})
    git(root, "update-index", "--chmod=+x", "git-says-yes")
    write(root, {"new-yes": "", "new-no": ""})
    for name in ("git-says-no", "new-yes"):
        (root / name).chmod(0o755)
    assert [member.name for member in listing(root).members if member.executable] == ["git-says-yes", "new-yes"]


def test_links_inside_the_pack_stay_links_and_others_stay_behind(root, tmp_path):
    write(tmp_path, {"elsewhere/a.txt": "", f"{root.name}/src/a.py": ""})
    targets = {"near.py": "src/a.py", "absolute": root / "src", "out": tmp_path / "elsewhere", "src/up": "../.."}
    for name, target in (targets | {"dangling": "nothing", "loop": "loop"}).items():
        (root / name).symlink_to(target)
    found = listing(root)
    links = {member.name: member.link for member in found.members if member.link}
    assert links == {"near.py": "src/a.py", "absolute": "src", "dangling": "nothing", "loop": "loop"}
    assert found.paths == ("near.py", "src/a.py")
    assert [note.message for note in found.findings] == [
        "Left out of the lane's copy, as a link that leads out of the pack: out, src/up."
    ]


def test_a_link_that_windows_checked_out_as_a_file_is_a_link_again(root):
    (root / "link.py").symlink_to("a.py")
    commit(root, {"a.py": ""})
    (root / "link.py").unlink()
    write(root, {"link.py": "a.py"})
    assert listing(root).members[1] == Member("link.py", link="a.py")


def test_lfs_pointers_are_delivered_with_a_warning(root):
    found = listing(write(root, {"model.onnx": POINTER, "notes.md": "About " + POINTER}))
    assert found.paths == ("model.onnx", "notes.md")
    assert [(f.code, f.severity, f.file) for f in found.findings] == [("lfs-pointer", "warning", "model.onnx")]


def test_environments_are_left_out_whatever_their_name(root):
    found = listing(write(root, {"py311/pyvenv.cfg": "", "py311/a.py": "", "c/conda-meta/x": "", "venv/mine.py": ""}))
    assert found.paths == ("venv/mine.py",)
    assert found.findings[0].message.endswith("as a Python environment: c/, py311/.")


def test_large_weights_go_in_only_if_tracked(root, monkeypatch):
    monkeypatch.setattr(files, "LOOSE_WEIGHTS_BYTES", 5)
    commit(root, {"tracked.pt": "123456"})
    found = listing(write(root, {"loose.SAFETENSORS": "123456", "small.pt": "1", "large.txt": "123456"}))
    assert found.paths == ("large.txt", "small.pt", "tracked.pt")
    assert found.findings[0].file == "loose.SAFETENSORS"


def test_the_size_limit_names_the_largest_files(root):
    write(root, {"a.txt": "1", "big.zip": bytes(2**20), "ignored.zip": bytes(2**21), ".gitignore": "ignored.zip"})
    assert "big.zip" in listing(root, max_bytes=2**21).paths
    with pytest.raises(ConfigError, match=r"over 1\.0 MiB; its largest files so far are big\.zip.*--max-pack-size"):
        listing(root, max_bytes=2**20)


def test_the_limit_on_the_number_of_files(root, monkeypatch):
    monkeypatch.setattr(files, "MAX_FILES", 2)
    with pytest.raises(ConfigError, match="has over 2 files"):
        listing(write(root, dict.fromkeys("abc", "")))


def test_our_own_folders_pipes_and_names_that_are_not_text_are_left_out(root):
    write(root, {"a.py": "", "logs/results.json": "", os.fsdecode(b"caf\xe9.txt"): ""})
    os.mkfifo(root / "pipe")
    found = listing(root, apart=[root / "logs"])
    assert found.paths == ("a.py",)
    assert "a name that is not UTF-8" in found.findings[0].message


def test_a_repository_that_git_cannot_read_is_said_to_be_so(root):
    found = listing(write(root, {"a.py": "", ".git": "gitdir: ../moved-away"}))
    assert (found.paths, found.tracked) == (("a.py",), {})
    assert "taken as a plain folder with no commit: not a git repository" in found.findings[0].message


def test_an_archive_takes_modes_and_owners_from_its_members(root):
    write(root, {"a.py": "text"})
    (root / "a.py").chmod(0o600)
    members = [Member("我/a.py", root / "a.py"), Member("run", b"#!", executable=True), Member("l", link="run")]
    with archive_of(member.under("p", 1000) for member in members) as file, tarfile.open(fileobj=file) as archive:
        assert [(m.name, m.type, m.mode, m.uid, m.linkname) for m in archive] == [
            ("p", tarfile.DIRTYPE, 0o755, 1000, ""),
            ("p/我", tarfile.DIRTYPE, 0o755, 1000, ""),
            ("p/我/a.py", tarfile.REGTYPE, 0o644, 1000, ""),
            ("p/run", tarfile.REGTYPE, 0o755, 1000, ""),
            ("p/l", tarfile.SYMTYPE, 0o755, 1000, "run"),
        ]
        assert archive.extractfile("p/我/a.py").read() == b"text"
