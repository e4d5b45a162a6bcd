import base64
import shutil

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.pack.checkout import clone, name_in, open_folder, open_local, url_of
from comfy_test.host.pack.routes import delivered
from comfy_test.host.pack.trust import Trust
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import closed_port, commit, git, write


def cloned(url, tmp_path, ref=None):
    clone(url, tmp_path / "clone", Git(Sources()), ref, Trust(), named_by_user=True)
    return open_local(tmp_path / "clone")


@pytest.mark.parametrize(
    ("spec", "url"),
    [
        ("owner/My.Pack", "https://github.com/owner/My.Pack.git"),
        ("owner/My.Pack.git", "https://github.com/owner/My.Pack.git"),
        ("https://example.invalid/a/b/My.Pack.git/", "https://example.invalid/a/b/My.Pack.git/"),
        ("git@example.invalid:My.Pack.git", "git@example.invalid:My.Pack.git"),
    ],
)
def test_remote_packs(spec, url):
    assert (url_of(spec), name_in(url)) == (url, "My.Pack")


@pytest.mark.parametrize("spec", ["pack", "./pack", "../pack", "a/b/c", "/a/b", "C:\\packs\\a", "-a/b"])
def test_a_path_is_no_remote(spec):
    assert url_of(spec) is None


def test_a_url_must_end_in_a_name():
    with pytest.raises(ConfigError, match="doesn't end in a repository's name"):
        name_in("https://example.invalid/a/..")


@pytest.mark.parametrize("ref", [None, "dev/next", "v1", "20260101", "full", "short"])
def test_a_clone_is_of_the_ref_that_was_named(root, tmp_path, ref):
    first = commit(root, {"a.py": "1"})
    git(root, "tag", "v1")
    git(root, "branch", "dev/next")
    git(root, "branch", "20260101")
    last = commit(root, {"a.py": "2"})
    pack = cloned(root.as_uri(), tmp_path, {"full": first, "short": first[:8]}.get(ref, ref))
    assert (pack.commit, pack.source.text("a.py"), pack.dirty) == (first if ref else last, "1" if ref else "2", False)
    assert pack.branch == {None: "main", "dev/next": "dev/next", "20260101": "20260101"}.get(ref, first[:7])
    assert git(pack.root, "rev-list", "--count", "HEAD") == "1\n"


@pytest.fixture
def with_submodules(root, tmp_path):
    """The pack pins a commit that is no longer its submodule's last, and that has a submodule of its own."""
    inner, outer = tmp_path / "inner", tmp_path / "outer"
    commit(inner, {"deep.py": ""})
    for parent, child, path in ((outer, inner, "inner"), (root, outer, "vendor/my lib")):
        commit(parent, {"a.py": "pinned"})
        git(parent, "submodule", "--quiet", "add", child.as_uri(), path)
        commit(parent, {})
    commit(outer, {"a.py": "later"})
    return root.as_uri()


def test_submodules_come_along_at_their_pinned_commits(with_submodules, tmp_path):
    pack = cloned(with_submodules, tmp_path)
    assert pack.source.text("vendor/my lib/a.py") == "pinned"
    assert pack.files.submodules == ("vendor/my lib", "vendor/my lib/inner")
    inside = ("vendor/my lib/.gitmodules", "vendor/my lib/a.py", "vendor/my lib/inner/deep.py")
    assert pack.files.paths == (".gitmodules", "a.py", *inside)
    assert delivered(pack, "registry").withheld == inside


def test_a_missing_submodule_is_not_blamed_on_the_packs_name(with_submodules, tmp_path):
    shutil.rmtree(tmp_path / "outer")
    with pytest.raises(ConfigError, match=r"^A submodule of .* Check its URL in \.gitmodules"):
        cloned(with_submodules, tmp_path)


def test_a_clone_has_the_line_ends_of_linux_whatever_the_host(root, tmp_path, home):
    commit(root, {"run.sh": "a\nb\n"})
    write(home, {".gitconfig": "[core]\nautocrlf = true\n"})
    assert (cloned(root.as_uri(), tmp_path).root / "run.sh").read_bytes() == b"a\nb\n"


def test_a_wrong_branch_is_the_users_mistake(root, tmp_path):
    commit(root, {})
    with pytest.raises(ConfigError, match=r"Remote branch mian not found.*Check the name and the branch"):
        cloned(root.as_uri(), tmp_path, "mian")


def test_an_unreachable_remote_is_broken_and_its_password_unsaid(tmp_path):
    with closed_port() as url, pytest.raises(BrokenError, match="--proxy") as caught:
        cloned(url.replace("//", "//me:hunter2@") + "/pack.git", tmp_path)
    assert "hunter2" not in str(caught.value)


def test_a_token_is_for_github_alone_and_lands_in_no_file(root, tmp_path, monkeypatch):
    monkeypatch.setenv("NODE_PAT", "second")
    monkeypatch.setenv("GH_TOKEN", "first-token")
    commit(root, {})
    header = ("config", "--get-urlmatch", "http.extraheader")
    login = base64.b64encode(b"x-access-token:first-token").decode()
    assert Git(Sources())(*header, "https://github.com/a/b", cwd=root) == f"Authorization: Basic {login}"
    with pytest.raises(GitError):
        Git(Sources())(*header, "https://example.invalid/a/b", cwd=root)
    assert "extraheader" not in (cloned(root.as_uri(), tmp_path).root / ".git/config").read_text()


def test_a_folders_origin_and_state(root):
    sha = commit(root, {"a.py": ""})
    git(root, "remote", "add", "origin", "https://me:token@example.invalid/a/b.git")
    write(root, {"logs/run/results.json": ""})
    pack = open_folder(root, Git(Sources()), [root / "logs"])
    assert (pack.name, pack.commit, pack.origin) == (root.name, sha, "https://example.invalid/a/b.git")
    assert not pack.dirty
    assert open_local(write(root, {"a.py": "changed"})).dirty


def test_a_pack_inside_comfyuis_repository_has_no_commit_and_none_of_its_rules(tmp_path):
    commit(tmp_path, {".gitignore": "custom_nodes/\n*.py"})
    pack = open_local(write(tmp_path / "custom_nodes/pack", {"a.py": ""}))
    assert (pack.commit, pack.files.paths) == (None, ("a.py",))


def test_a_repository_with_no_commit_yet(root):
    git(write(root, {"a.py": ""}), "init", "--quiet")
    git(root, "add", "a.py")
    assert (open_local(root).commit, open_local(root).files.paths) == (None, ("a.py",))


def test_a_git_hooks_variables_do_not_lead_to_its_repository(root, tmp_path, monkeypatch):
    sha = commit(root, {"a.py": ""})
    commit(tmp_path / "other", {"b.py": ""})
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "other/.git"))
    assert open_local(root).commit == sha


def test_a_missing_git_is_named(root, tmp_path, monkeypatch):
    commit(root, {})
    monkeypatch.setenv("PATH", str(tmp_path))
    for folder in (root, write(tmp_path / "plain", {"a.py": "", ".gitignore": "*.key"})):
        with pytest.raises(BrokenError, match="git is not installed"):
            open_local(folder)
