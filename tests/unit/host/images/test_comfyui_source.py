import shutil
import time
from datetime import date
from pathlib import Path
from types import SimpleNamespace

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images import comfyui
from comfy_test.host.io.git import Git
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import closed_port, commit, git, journal_and_events, write

COMFYUI = {"main.py": "old", "requirements.txt": "torch\n"}


def find(repo, ref="latest", refresh=False, **settings):
    journal, events = journal_and_events()
    found = comfyui.find_comfyui(str(repo), ref, Sources(**settings), Git(Sources()), journal, refresh)
    return found, [event.finding.message for event in events if event.type == "found"]


def files_of(found):
    with comfyui.files_of(found, Git(Sources()), journal_and_events()[0]) as members:
        return {member.name: member.content.read_text() for member in members if member.content}


@pytest.fixture
def repo(tmp_path):
    folder = tmp_path / "Comfy UI"
    old = commit(folder, COMFYUI, date="2024-03-10T23:30:00-05:00")
    git(folder, "tag", "--annotate", "--message=Release", "v0.1.0")
    git(folder, "branch", "stable")
    new = commit(folder, {"main.py": "new", "requirements.txt": "torch\nav\n"})
    return SimpleNamespace(folder=folder, url=folder.as_uri(), old=old, new=new)


@pytest.mark.parametrize("kind", ["url", "folder"])
def test_each_way_to_name_a_version(repo, kind):
    source = getattr(repo, kind)
    for ref in ("v0.1.0", "0.1.0", "stable", repo.old.upper()):
        old, _ = find(source, ref)
        assert (old.commit, old.identity, old.requirements) == (repo.old, repo.old, b"torch\n")
    new, notes = find(source)
    assert (new.commit, new.source, notes) == (repo.new, str(source), [])
    assert (files_of(old), files_of(new)["main.py"]) == (COMFYUI, "new")
    for ref in ("v9", "f" * 40):
        with pytest.raises(ConfigError, match=f"has no ComfyUI version '{ref}'"):
            find(source, ref)


def test_a_git_folder_is_only_read_and_its_uncommitted_work_is_not_used(repo):
    write(repo.folder, {"main.py": "edited"})
    assert files_of(find(repo.folder)[0])["main.py"] == "new"
    assert files_of(find(repo.folder, "stable")[0])["main.py"] == "old"
    assert git(repo.folder, "status", "--porcelain", "--branch") == "## main\n M main.py\n"


def test_only_an_old_commit_is_resolved_as_of_its_date(repo):
    old, _ = find(repo.folder, "stable", comfyui_date="2020-01-01")
    assert (old.day, old.as_of) == (date(2024, 3, 11), date(2024, 3, 13))
    assert find(repo.folder, "stable", comfyui_date="None")[0].as_of is None
    assert find(repo.folder)[0].as_of is None


def test_latest_is_looked_up_once_a_day_unless_refreshed(repo, monkeypatch):
    def after(hours, **options):
        monkeypatch.setattr(comfyui, "time", SimpleNamespace(time=lambda: time.time() + hours * 3600))
        return find(repo.url, **options)[0].commit

    assert after(0) == repo.new
    newer = commit(repo.folder, {})
    assert after(23) == repo.new
    assert after(25) == newer
    newest = commit(repo.folder, {})
    assert after(26) == newer
    assert after(26, refresh=True) == newest


def test_a_reused_lookup_says_its_age(repo, monkeypatch):
    find(repo.url)
    monkeypatch.setattr(comfyui, "time", SimpleNamespace(time=lambda: time.time() + 3 * 3600))
    journal, events = journal_and_events()
    comfyui.find_comfyui(repo.url, "latest", Sources(), Git(Sources()), journal, refresh=False)
    assert f"ComfyUI latest is {repo.new[:8]}, as looked up 3.0 hours ago" in events[0].model_dump_json()


def test_in_ci_latest_is_looked_up_at_each_run(repo, monkeypatch):
    monkeypatch.setenv("CI", "true")
    assert find(repo.url)[0].commit == repo.new
    newer = commit(repo.folder, {})
    assert find(repo.url)[0].commit == newer


def test_with_the_remote_gone_only_a_fixed_name_or_a_young_branch_serves(repo):
    for ref in ("latest", "main", "stable", "v0.1.0", repo.old):
        find(repo.url, ref)
    shutil.rmtree(repo.folder)
    assert find(repo.url, repo.old, refresh=True)[1] == []
    release, _ = find(repo.url, "v0.1.0", refresh=True)
    assert (files_of(release), release.stand_in) == (COMFYUI, False)
    young, [note] = find(repo.url, "main", refresh=True)
    assert (young.commit, young.stand_in) == (repo.new, True)
    assert f"Using {repo.new[:8]}, which it named when last checked" in note
    with pytest.raises(BrokenError, match=r"too old to use instead \(2024-03-11\)"):
        find(repo.url, "stable", refresh=True)
    with pytest.raises(comfyui.UnreachableError):
        find(repo.url, refresh=True)


def test_an_unreachable_source_is_broken_and_names_its_setting(tmp_path):
    with closed_port() as url:
        for source in (url.replace("//", "//me:hunter2@"), tmp_path / "absent"):
            with pytest.raises(BrokenError, match=r"--comfyui-repo \(COMFY_TEST_COMFYUI_REPO\)") as caught:
                find(source)
            assert "hunter2" not in str(caught.value)


def test_a_folder_must_be_comfyui(root):
    with pytest.raises(ConfigError, match="is not ComfyUI"):
        find(root)
    commit(root, {"a.py": ""})
    with pytest.raises(ConfigError, match="is not ComfyUI"):
        find(root)


def test_a_plain_folder_is_known_by_what_comfyui_ships(root):
    shipped = COMFYUI | {"comfy/ldm/models/a.py": "", "models/vae/put_vae_here": "", "input/example.png": ""}
    before, _ = find(write(root, shipped))
    used = ["models/vae/a.pt", "output/a.png", "input/me.png", "user/a.db", "custom_nodes/p/a.py", "env/pyvenv.cfg"]
    write(root, dict.fromkeys([*used, "extra_model_paths.yaml", "comfy/__pycache__/a.pyc"], "mine"))
    (root / "output/a.png").unlink()
    first = find(root)[0]
    write(root, {"output/b.png": "mine", "models/vae/b.pt": "mine"})
    assert (before.commit, files_of(first)) == (None, shipped)
    assert find(root)[0].identity == first.identity
    assert find(write(root, {"main.py": "edited"}))[0].identity != first.identity


def test_a_plain_folders_date_and_version(root):
    write(root, COMFYUI)
    assert find(root)[0].as_of is None
    assert find(root, comfyui_date=" 2025-02-27")[0].as_of == date(2025, 3, 1)
    assert "'v0.1.0' has no effect" in find(root, "v0.1.0")[1][0]
    with pytest.raises(ConfigError, match="is '01/02/2025'; write it as YYYY-MM-DD"):
        find(root, comfyui_date="01/02/2025")


def test_a_cache_that_cannot_be_made_is_broken(repo, monkeypatch):
    monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(repo.folder / "main.py/cache"))
    with pytest.raises(BrokenError, match="COMFY_TEST_CACHE_DIR"):
        find(repo.url)


@pytest.mark.parametrize("refresh", [False, True])
@pytest.mark.parametrize("damage", ["resolved.json", "HEAD", "config", "objects/*/*", "no objects", "shallow.lock"])
def test_a_damaged_cache_repairs_itself(repo, damage, refresh):
    store = find(repo.url)[0].folder
    if damage == "no objects":
        shutil.rmtree(store / "objects")
    for file in [store / damage] if damage == "shallow.lock" else filter(Path.is_file, list(store.glob(damage))):
        file.unlink(missing_ok=True)
        file.touch()

    assert files_of(find(repo.url, refresh=refresh)[0])["main.py"] == "new"
    assert files_of(find(repo.url, "stable")[0])["main.py"] == "old"
