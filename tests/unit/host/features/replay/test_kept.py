"""The copy of a pack that a run keeps."""

import json
import shutil

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.kept import keep, locked, restore
from comfy_test.host.pack.routes import delivered
from tests.unit.host.samples import commit, write


@pytest.fixture
def original(root):
    write(root, {"run.sh": "true", "data/тон.txt": "ignored, but tracked"})
    (root / "run.sh").chmod(0o755)
    (root / "alias.txt").symlink_to("data/тон.txt")
    commit(root, {"__init__.py": "committed"})
    write(root, {"__init__.py": "uncommitted", ".gitignore": "data/\n*.log\n", "private.log": "not the pack's"})
    return open_local(root)


def shape(pack):
    return sorted(
        (member.name, member.content and member.content.read_bytes(), member.link, member.executable)
        for member in pack.files.members
    )


def test_it_comes_back_the_same_through_a_zip_with_the_original_gone(original, tmp_path):
    lock, files, job = locked(original), shape(original), delivered(original, "registry")
    keep(original, tmp_path / "lane")
    shutil.unpack_archive(shutil.make_archive(tmp_path / "run", "zip", tmp_path / "lane"), tmp_path / "elsewhere")
    shutil.rmtree(original.root)

    copy = restore(lock, tmp_path / "elsewhere")

    assert (shape(copy), delivered(copy, "registry"), copy.dirty) == (files, job, True)
    assert not list(tmp_path.rglob("private.log"))


def test_an_edited_copy_is_not_taken_for_the_pack(original, tmp_path):
    write(keep(original, tmp_path / "lane").root, {"__init__.py": "edited"})

    assert restore(locked(original), tmp_path / "lane") is None


def test_a_strangers_copy_cannot_reach_out_of_its_folder(original, tmp_path):
    copy = keep(original, tmp_path / "lane")
    (copy.root / "run.sh").unlink()
    (copy.root / "run.sh").symlink_to(original.root / "run.sh")
    assert restore(locked(original), tmp_path / "lane") is None

    file = tmp_path / f"lane/.source/{original.name}.json"
    file.write_text(json.dumps(json.loads(file.read_bytes()) | {"files": {"../../../lock.json": False}}))
    with pytest.raises(ConfigError, match="outside the pack"):
        restore(locked(original), tmp_path / "lane")
