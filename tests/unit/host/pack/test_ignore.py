"""Held to git's own answer."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.routes import IgnoreFile
from tests.unit.host.samples import SAVED, git, write

FOLDERS = ("", "a/", "b/", "a/a/", "a/b/", "b/a/", "a/b/a/", "é d/")
TREE = [folder + name for folder in FOLDERS for name in ("f", "x.log", "ab")] + ["b/b", "#c", "!d", " e", "g ", "F"]
PARTS = ["a", "b", "f", "*", "**", "*.log", "?", "[ab]", "[!a]", "a*", "é d", "**a", "\\a", "[a-c]", "[^a]", "", "."]
PATTERN = st.builds(
    lambda negation, anchor, parts, ending: negation + anchor + "/".join(parts) + ending,
    st.sampled_from(["", "", "!"]),
    st.sampled_from(["", "", "/"]),
    st.lists(st.sampled_from(PARTS), min_size=1, max_size=3),
    st.sampled_from(["", "", "/", " "]),
)
RULES = st.lists(PATTERN, max_size=6).map("\n".join)


@pytest.fixture
def compare(root, tmp_path):
    write(root, dict.fromkeys(TREE, ""))
    git(tmp_path, "init", "--quiet", "--bare", "apart.git")  # Outside the pack, which stays a plain folder.

    def compare(outer, inner=""):
        write(root, {".gitignore": outer, "a/.gitignore": inner})
        places = (f"--git-dir={tmp_path / 'apart.git'}", "--work-tree=.")
        theirs = git(root, *places, "ls-files", "-z", "--others", "--exclude-standard").split("\0")[:-1]
        assert open_local(root).files.paths == tuple(sorted(theirs))
        return theirs

    return compare


@settings(
    max_examples=200,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
@given(RULES, RULES)
def test_drawn_rules(compare, outer, inner):
    compare(outer, inner)


@pytest.mark.parametrize(
    ("outer", "inner"),
    [
        ("*.log", "!b"),
        ("*\n!*/\n!*.log", ""),
        ("/*\n!/a\n/a/*\n!/a/b", ""),
        ("a/**\n!a/f", ""),
        ("a/\n!a/f", ""),
        ("b/", ""),
        ("#c\n\\!d\n e\ng\\ ", ""),
        ("\\#c\nf   \nF\t", ""),
        ("a\\\nb\\a\n[\n/\n!\n[z-a]\nb//\nf", ""),
    ],
)
def test_rules_that_people_write(compare, outer, inner):
    assert len(compare(outer, inner)) < len(TREE) + 2


@pytest.mark.parametrize("saved", SAVED)
def test_however_it_was_saved(compare, saved):
    kept = compare(SAVED[saved]("*.log\né d/\n!/x.log\n"))
    assert [path for path in kept if path.endswith(".log") or path.startswith("é")] == ["x.log"]


def test_bringing_back_a_folder_leaves_its_files_to_the_gitignore_above(tmp_path):
    (tmp_path / ".gitignore").write_text("!docs")
    rules = IgnoreFile(tmp_path / ".gitignore")

    assert (rules.decides("docs", True), rules.decides("docs/a.log", False)) == (False, None)
