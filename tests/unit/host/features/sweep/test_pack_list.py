import json

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.features.sweep import pack_list
from comfy_test.host.features.sweep.pack_list import each_once, read_pack_list
from tests.unit.host.samples import SAVED, write

LINES = '# Ours\nann/One  # the first\n  "мои узлы/C# nodes"\nhttps://git.invalid/b/two.git\n'


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_one_pack_a_line_with_folders_beside_the_file(tmp_path, saved):
    write(tmp_path, {"packs.txt": saved(LINES), "мои узлы/C# nodes/__init__.py": ""})

    packs = read_pack_list(tmp_path / "packs.txt").packs

    assert packs == ("ann/One", str(tmp_path / "мои узлы/C# nodes"), "https://git.invalid/b/two.git")


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_the_managers_list_gives_its_repositories_and_never_a_folder_of_the_hosts(tmp_path, saved):
    entries = [
        {"title": "One", "install_type": "git-clone", "files": ["https://git.invalid/a/one"]},
        {"title": "A script", "install_type": "copy", "files": ["https://git.invalid/a.py"]},
        {"title": "Local", "install_type": "git-clone", "files": [str(tmp_path), f"file://{tmp_path}", 3]},
        {"reference": "https://git.invalid/a/two"},
    ]
    write(tmp_path, {"list": saved(json.dumps({"custom_nodes": entries}, indent=1))})

    found = read_pack_list(tmp_path / "list")

    assert found.packs == ("https://git.invalid/a/one", "https://git.invalid/a/two")
    assert found.left_out == ("A script", "Local")


def test_each_spelling_of_a_pack_is_one_pack_and_its_key_shows_no_login():
    spellings = ["Ann/One", "https://github.com/ann/one/", "https://me:pw@github.com/ann/One.git"]

    assert each_once(spellings) == {"https://github.com/ann/one": "Ann/One"}


def test_a_pack_has_the_same_key_at_each_commit_or_version_and_a_second_commit_is_kept():
    packs = ["ann/One@ABCDEF12", "ann/one@abcdef12", "git@git.invalid:b/two.git@v1", "Blur@1.2.3", "ann/One@main"]

    assert list(each_once(packs)) == [
        "https://github.com/ann/one",
        "git@git.invalid:b/two",
        "registry:blur",
        "https://github.com/ann/one@main",
    ]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("ann/One\n\nann One", "line 3"),
        ("ann/One@", "line 1"),
        ("blur@1.2", "id@version"),
        ("x" * 500, "line 1"),
        ("a\0b", "line 1"),
        ("# nothing\n", "names no pack"),
        ('{"custom_nodes": [', "not valid JSON"),
        ('{"models": []}', "custom_nodes"),
        ("ann/One".encode("utf-16"), "UTF-8"),
        ("a/b\n" * 11, "over 10 packs"),
    ],
)
def test_a_wrong_list_is_refused_before_anything_runs(tmp_path, monkeypatch, content, words):
    monkeypatch.setattr(pack_list, "MAX_PACKS", 10)

    with pytest.raises(ConfigError, match=words):
        read_pack_list(write(tmp_path, {"packs.txt": content}) / "packs.txt")
