import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from PIL import Image, PngImagePlugin

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.features.publish import incoming
from comfy_test.host.features.publish.gate import gate
from comfy_test.host.features.publish.gh_pages import Remote, pages_of, remote_named
from comfy_test.host.features.publish.publish import promote, publish
from comfy_test.host.io.git import Git
from comfy_test.host.settings.sources import Sources
from comfy_test.model.event import LaneReused, Replayed
from comfy_test.model.levels import DEFAULT_LEVELS
from comfy_test.model.lock import Settings

ROOMY = 10**9
COMMIT = "c0ffee" + "0" * 34
OLD_RESULTS = json.dumps({"success": True, "commit_hash": "a" * 40, "timestamp": "2025-05-01T10:00:00"})


def git(*arguments, cwd=None):
    return subprocess.run(["git", *arguments], cwd=cwd, check=True, capture_output=True, text=True).stdout


class Repository:
    def __init__(self, folder):
        self.folder, self.url = folder, str(folder)
        git("init", "--bare", folder)
        git("config", "receive.denyNonFastForwards", "true", cwd=folder)

    def files(self):
        return set(git("ls-tree", "-r", "--name-only", "gh-pages", cwd=self.folder).splitlines())

    def read(self, path):
        return git("show", f"gh-pages:{path}", cwd=self.folder)

    def verdicts(self, branch, lane):
        return [run["verdict"] for run in json.loads(self.read(f"{branch}/history.json"))["lanes"][lane]["runs"]]

    def commits(self):
        return int(git("rev-list", "--count", "gh-pages", cwd=self.folder))

    def seed(self, files):
        """Starts the branch with what another program published."""
        self.push("gh-pages", files)

    def push(self, branch, files):
        """Starts a branch, and returns its commit."""
        work = Path(tempfile.mkdtemp(dir=self.folder.parent))
        git("init", cwd=work)
        for name, content in files.items():
            (work / name).parent.mkdir(parents=True, exist_ok=True)
            (work / name).symlink_to(content) if isinstance(content, Path) else (work / name).write_text(content)
        git("add", "--all", cwd=work)
        git("-c", "user.name=a", "-c", "user.email=a@b", "commit", "-m", branch, cwd=work)
        git("push", self.url, f"HEAD:refs/heads/{branch}", cwd=work)
        return git("rev-parse", "HEAD", cwd=work).strip()


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    return Repository(tmp_path / "pack.git")


@pytest.fixture
def run(build_lane, tmp_path):
    def build(place="main/linux-cpu", verdict="passed", day=1, **start):
        start = {"run_id": f"{place}{day}", "timestamp": f"2026-01-{day:02}T00:00:00+00:00"} | start
        return build_lane(verdict, tmp_path / f"logs/day{day}" / place, lane=place.split("/")[1], **start)

    return build


def test_the_first_publish_makes_the_site_and_the_same_again_changes_nothing(repo, run):
    lane = run()
    assert publish(lane, repo.url, ROOMY).pushed
    expected = {".nojekyll", "index.html", "badge.svg", "main/index.html", "main/badge.svg", "main/history.json"}
    expected |= {f"main/linux-cpu/{name}" for name in ("results.json", "index.html", "videos/swirl/driver.mp4")}
    assert expected <= repo.files()
    assert not publish(lane.parent.parent, repo.url, ROOMY).pushed
    assert repo.commits() == 1


def test_four_publishes_at_once_all_land(repo, run):
    places = ["main/linux-cpu", "main/linux-cpu-slim", "dev/linux-cpu", "dev/linux-cpu-slim"]
    commands = [[sys.executable, "-m", "comfy_test", "publish", run(place), "-r", repo.url] for place in places]
    processes = [subprocess.Popen(command) for command in commands]
    assert [process.wait() for process in processes] == [0] * 4
    assert repo.commits() == 4
    for place in places:
        assert f'href="#{place}"' in repo.read("index.html")
        assert repo.verdicts(*place.split("/")) == ["passed"]


def test_a_change_that_loses_the_race_is_made_again_on_the_winners_site(repo, run):
    rival, seen = run(), []

    def edit(site):
        seen.append((site / "main").exists())
        (site / f"try-{len(seen)}").touch()
        if len(seen) == 1:
            publish(rival, repo.url, ROOMY)

    with pages_of(Remote(repo.url), Git(Sources())) as pages:
        pages.change(edit, "late")
    assert seen == [False, True]
    assert repo.files() & {"try-1", "try-2", "main/index.html"} == {"try-2", "main/index.html"}


def test_a_lane_is_replaced_whole_and_keeps_its_history(repo, run, tmp_path):
    publish(run(workflows=("gone",)), repo.url, ROOMY)
    run(verdict="broken", day=2)
    run(verdict="failed", day=3)
    publish(tmp_path / "logs", repo.url, ROOMY)
    assert repo.verdicts("main", "linux-cpu") == ["passed", "broken", "failed"]
    assert json.loads(repo.read("main/linux-cpu/results.json"))["verdict"] == "failed"
    assert not [file for file in repo.files() if "gone" in file]


def test_dot_files_and_links_stay_home_and_the_users_git_settings_drop_nothing(repo, run, tmp_path):
    lane = run()
    for name in (".source/main/x/results.json", "logs/.env", "../../.source/x/results.json"):
        (lane / name).parent.mkdir(parents=True, exist_ok=True)
        (lane / name).write_text(OLD_RESULTS)
    (tmp_path / "ignore").write_text("*.log\n*.mp4\n")
    (lane / "link").symlink_to(tmp_path / "ignore")
    (tmp_path / "gitconfig").write_text(f"[core]\nexcludesFile = {tmp_path}/ignore\n[commit]\ngpgSign = true\n")
    assert publish(lane.parent.parent, repo.url, ROOMY).places == ["main/linux-cpu"]
    assert [file for file in repo.files() if "/." in file or "link" in file] == []
    assert "main/linux-cpu/logs/swirl.log" in repo.files()


def test_a_link_on_the_site_is_not_written_through(repo, run, tmp_path):
    (tmp_path / "mine").write_text("mine")
    repo.seed({"badge.svg": tmp_path / "mine"})
    publish(run(), repo.url, ROOMY)
    assert (tmp_path / "mine").read_text() == "mine"
    assert git("ls-tree", "gh-pages", "badge.svg", cwd=repo.folder).startswith("100644")


def test_a_site_of_version_0_4_keeps_its_lanes_and_starts_the_history(repo, run):
    kept = {"main/macos-cpu/results.json": OLD_RESULTS, "main/macos-cpu/index.html": "old", "CNAME": "a.example"}
    repo.seed(kept | {"index.html": "old", "main/linux-cpu/results.json": OLD_RESULTS, "dev/x/results.json": "{"})
    publish(run(verdict="failed"), repo.url, ROOMY)
    assert {name: repo.read(name) for name in kept} == kept
    assert 'href="#main/macos-cpu"' in repo.read("index.html")
    assert repo.verdicts("main", "linux-cpu") == ["passed", "failed"]
    assert "comfy-test: unreadable" in repo.read("dev/badge.svg")


@pytest.mark.parametrize(
    "files",
    [
        {"index.html": '<meta name="comfy-test-site" content="2">'},
        {"main/history.json": '{"schema": 2}'},
        {"dev/linux-cpu/results.json": '{"schema": 2}'},
    ],
    ids=["index", "history", "results"],
)
def test_a_later_format_on_the_site_is_refused(repo, run, files):
    repo.seed(files)
    with pytest.raises(ConfigError, match=f"{next(iter(files))} has format 2, and this comfy-test reads up to 1"):
        publish(run(), repo.url, ROOMY)
    assert repo.commits() == 1


def test_old_media_goes_first_and_only_as_much_as_is_needed(repo, run, tmp_path):
    lanes = [run(f"{branch}/linux-cpu", day=day) for day, branch in enumerate(["main", "old", "young", "new"], 1)]
    for lane in lanes:
        (lane / "videos/swirl/driver.mp4").write_bytes(bytes(2 * 10**6))
    fresh = shutil.move(lanes[-1].parent, tmp_path)
    publish(tmp_path / "logs", repo.url, ROOMY)
    notes = publish(Path(fresh), repo.url, 7.5e6).notes
    assert {file.split("/")[0] for file in repo.files() if file.endswith(".mp4")} == {"main", "young", "new"}
    assert notes == ["Removed the media of old/linux-cpu, to keep the site under 7.5 MB."]
    assert "videos/swirl" in repo.read("young/linux-cpu/index.html")
    assert "videos/swirl" not in repo.read("old/linux-cpu/index.html")
    assert "removed to save space" in repo.read("old/index.html")
    with pytest.raises(ConfigError, match="With no media at all"):
        publish(Path(fresh), repo.url, 1000)


def test_a_file_that_github_would_refuse_is_left_out(repo, run, monkeypatch):
    monkeypatch.setattr(incoming, "MAX_FILE_BYTES", 10**6)
    lane = run()
    (lane / "logs/big.log").write_bytes(bytes(10**6 + 1))
    [note] = publish(lane, repo.url, ROOMY).notes
    assert note.startswith("Left out main/linux-cpu/logs/big.log")
    assert "main/linux-cpu/logs/big.log" not in repo.files()


def test_wrong_folders_are_refused(repo, run, tmp_path):
    with pytest.raises(ConfigError, match=r"no results\.json"):
        publish(tmp_path, repo.url, ROOMY)
    with pytest.raises(ConfigError, match=r"named '\.git'"):
        publish(run(".git/linux-cpu"), repo.url, ROOMY)
    run(day=2, pack="One")
    lane = run(day=3, pack="Two")
    with pytest.raises(ConfigError, match=r"several packs \(One, Two\)"):
        publish(tmp_path / "logs", repo.url, ROOMY)
    (lane / "results.json").write_text("[]")
    (lane / "events.jsonl").unlink()
    with pytest.raises(ConfigError, match="not a result of comfy-test"):
        publish(lane, repo.url, ROOMY)


def test_a_remote_that_refuses_or_is_absent_is_broken(repo, run, tmp_path):
    lane, hook = run(), repo.folder / "hooks/pre-receive"
    hook.write_text("#!/bin/sh\nexit 1\n")
    hook.chmod(0o755)
    with pytest.raises(BrokenError, match="can't be pushed"):
        publish(lane, repo.url, ROOMY)
    with pytest.raises(BrokenError, match="can't be read"):
        publish(lane, (tmp_path / "absent").as_uri(), ROOMY)


def test_the_default_repository_is_origin(repo, tmp_path, monkeypatch):
    git("init", tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")
    with pytest.raises(ConfigError, match="no git remote named origin"):
        remote_named(None, Git(Sources()))
    git("remote", "add", "origin", "../pack.git")
    assert remote_named(None, Git(Sources())) == Remote(repo.url)


@pytest.mark.parametrize(
    ("repo_name", "site"),
    [
        ("Ann/My.Pack", "https://ann.github.io/My.Pack/"),
        ("git@github.com:Ann/Pack.git", "https://ann.github.io/Pack/"),
        ("https://x:token@github.com/ann/ann.github.io", "https://ann.github.io/"),
        ("https://example.com/ann/pack", None),
    ],
)
def test_the_sites_address(repo_name, site):
    assert remote_named(repo_name, Git(Sources())).site_url == site


def test_the_gate_opens_only_for_passes_of_that_commit(repo, run):
    assert list(gate("dev", COMMIT, repo.url).objections) == ["dev"]
    lane = run("dev/linux-cpu")
    (lane / "comfy-test.toml").write_text('[test.lanes]\nlanes = ["linux", "slim", "macos", "macos-desktop"]')
    publish(lane, repo.url, ROOMY)
    judgement = gate("dev", COMMIT, repo.url)
    assert judgement.passed == ["linux-cpu"]
    assert (list(judgement.objections), list(judgement.not_run)) == (["linux-cpu-slim", "macos-cpu"], ["macos-desktop"])
    (lane / "comfy-test.toml").write_text('[test.lanes]\nlanes = ["linux", "slim"]')
    assert "not bbbb" in gate("dev", "b" * 40, repo.url).objections["linux-cpu"]
    run("dev/linux-cpu", "failed", day=2)
    publish(run("dev/linux-cpu-slim", day=2, dirty=True).parent, repo.url, ROOMY)
    assert gate("dev", COMMIT, repo.url).objections == {
        "linux-cpu": "The run failed. Swirl (node 2) raised ValueError: no angle",
        "linux-cpu-slim": "The pack had uncommitted changes during this run.",
    }


def test_the_gate_takes_no_pass_from_a_watched_lane(repo, new_lane):
    lane = new_lane(levels=(), workflows=())
    lane.emit(LaneReused(installed_by="ba9876543210", changed=("nodes.py",)))
    publish(lane.finish(), repo.url, ROOMY)

    assert "no fresh install" in gate("main", COMMIT, repo.url).objections["linux-cpu"]


def test_promote_makes_main_a_copy_of_dev_with_a_picture(repo, run, tmp_path):
    tested = repo.push("dev", {"a.py": "1"})
    repo.push("main", {"a.py": "1"})
    for lane in (("main/linux-cpu", "failed", 1), ("main/linux-cpu-slim", "failed", 1), ("dev/linux-cpu", "passed", 2)):
        run(*lane, commit_hash=tested)
    publish(tmp_path / "logs", repo.url, ROOMY)
    assert promote("dev", "main", repo.url, ROOMY, "chromium").notes == []
    assert repo.read("main/linux-cpu/results.json") == repo.read("dev/linux-cpu/results.json")
    assert repo.verdicts("main", "linux-cpu") == ["failed", "passed"]
    assert "comfy-test: passed" in repo.read("badge.svg")
    git("clone", "--branch=gh-pages", repo.url, tmp_path / "site")
    assert Image.open(tmp_path / "site/gallery-preview.png").size == (1200, 700)
    [note] = promote("dev", "main", repo.url, ROOMY, "no-such-browser").notes
    assert note.startswith("gallery-preview.png was not made")
    with pytest.raises(ConfigError, match="Did you mean 'dev'"):
        promote("devel", "main", repo.url, ROOMY, None)


def test_a_newer_run_that_was_killed_is_published_in_place_of_an_older_pass(repo, build_lane, new_lane, tmp_path):
    build_lane("passed", tmp_path / "logs/Swatches-1/main/linux-cpu")
    killed = new_lane(
        tmp_path / "logs/Swatches-2/main/linux-cpu", run_id="later", timestamp="2026-02-01T00:00:00+00:00"
    )
    (killed.finish(None) / "results.json").unlink()
    (tmp_path / "logs/Swatches-3/main/linux-cpu").mkdir(parents=True)
    (tmp_path / "logs/Swatches-3/main/linux-cpu/events.jsonl").touch()

    [note] = publish(tmp_path / "logs", repo.url, ROOMY).notes

    assert repo.verdicts("main", "linux-cpu") == ["passed", "broken"]
    assert ("comfy-test: broken" in repo.read("badge.svg"), "Swatches-3" in note) == (True, True)


def change_lock(lane, **parts):
    settings = Settings(lane="linux-cpu", levels=parts.pop("levels", DEFAULT_LEVELS)).model_dump()
    lock = json.loads((lane / "lock.json").read_text()) | {"comfyui": parts.pop("comfyui", None)}
    (lane / "lock.json").write_text(json.dumps(lock | {"settings": settings | parts}))
    return lane


@pytest.mark.parametrize(
    ("start", "lock", "words"),
    [
        ({}, {}, None),
        ({}, {"levels": ["install"], "config": {"levels": ["install"]}}, None),
        ({}, {"levels": DEFAULT_LEVELS[:-1]}, None),
        ({}, {"levels": DEFAULT_LEVELS[:-1], "exercise_left_out": True}, "levels of the config: exercise"),
        ({}, {"only_workflow": "one"}, "--workflow"),
        ({}, {"levels": ["install"]}, "levels of the config: syntax"),
        ({}, {"config": {"custom": "hook.py"}}, "levels of the config: custom"),
        ({}, {"developer_workflows": False}, "RUN_DEV"),
        ({}, {"update_goldens": True}, "--update-goldens"),
        ({}, {"comfyui": {"source": "anywhere", "stand_in": True}}, "could not be looked up"),
        ({"install_mode": "attach"}, {}, "already up"),
        ({"dirty": True}, {}, "uncommitted"),
    ],
)
def test_one_rule_decides_the_gate_the_badge_and_a_promotion(repo, run, start, lock, words):
    commit = repo.push("main", {"a.py": ""})
    notes = publish(change_lock(run("dev/linux-cpu", commit_hash=commit, **start), **lock), repo.url, ROOMY).notes
    objections = gate("dev", commit, repo.url).objections

    if words is None:
        assert (notes, objections) == ([], {})
        assert "comfy-test: passed" in repo.read("dev/badge.svg")
        assert promote("dev", "main", repo.url, ROOMY, None).pushed
    else:
        assert words in objections["linux-cpu"] and words in notes[0] and words in repo.read("dev/index.html")
        assert "comfy-test: partial" in repo.read("dev/badge.svg")
        with pytest.raises(ConfigError, match=words):
            promote("dev", "main", repo.url, ROOMY, None)


def test_a_replay_opens_no_gate(repo, new_lane):
    lane = new_lane(levels=(), workflows=())
    lane.emit(Replayed(of="ba9876543210", was="passed", same_pack=True, not_reproduced=()))
    publish(lane.finish(), repo.url, ROOMY)

    assert "replay" in gate("main", COMMIT, repo.url).objections["linux-cpu"]


def test_results_are_not_promoted_onto_other_files(repo, run):
    tested, newer = repo.push("dev", {"a.py": "1"}), repo.push("main", {"a.py": "2"})
    publish(run("dev/linux-cpu", commit_hash=tested), repo.url, ROOMY)
    publish(run("main/linux-cpu", "failed", day=2, commit_hash=newer), repo.url, ROOMY)

    with pytest.raises(ConfigError, match="has different files"):
        promote("dev", "main", repo.url, ROOMY, None)
    assert "comfy-test: failed" in repo.read("main/badge.svg")


@pytest.mark.parametrize(
    ("later", "kept"),
    [
        ({"commit_hash": "a" * 40, "commit_time": 100}, "is of a newer commit"),
        ({"commit_time": 200, "dirty": True}, "fully tested its commit"),
        ({"commit_time": 200}, None),
        ({"commit_hash": "b" * 40, "commit_time": 300, "dirty": True}, None),
    ],
)
def test_the_newer_and_fuller_result_stays(repo, run, later, kept):
    publish(run(verdict="failed", commit_time=200), repo.url, ROOMY)

    notes = publish(run(day=2, **later), repo.url, ROOMY).notes

    assert json.loads(repo.read("main/linux-cpu/results.json"))["verdict"] == ("failed" if kept else "passed")
    assert repo.verdicts("main", "linux-cpu") == ["failed", "passed"]
    assert not kept or kept in notes[0]


def test_a_branch_that_was_reset_to_an_older_commit_takes_that_commits_result(repo, run):
    publish(run(verdict="failed", commit_time=200), repo.url, ROOMY)
    tip = repo.push("main", {"a.py": ""})

    publish(run(day=2, commit_hash=tip, commit_time=100), repo.url, ROOMY)

    assert gate("main", tip, repo.url).passed == ["linux-cpu"]


def test_another_packs_run_needs_a_named_repository(repo, run, tmp_path, monkeypatch):
    own = repo.push("main", {"a.py": ""})
    git("clone", "--branch=main", repo.url, tmp_path / "work")
    monkeypatch.chdir(tmp_path / "work")

    for commit in (COMMIT, None):
        with pytest.raises(ConfigError, match="not of this folder's repository"):
            publish(run(f"{commit}/linux-cpu", commit_hash=commit), None, ROOMY)
    assert publish(run(commit_hash=own), None, ROOMY).pushed


@pytest.mark.parametrize("page", ["index.html", "index.md", "_config.yml", "main/index.html"])
def test_somebodys_own_site_is_left_alone(repo, run, page):
    repo.seed({page: "Mine"})

    with pytest.raises(ConfigError, match=page):
        publish(run(), repo.url, ROOMY)
    assert repo.commits() == 1


def test_only_comfy_tests_own_files_are_published(repo, run):
    lane = run()
    for name in ("dump.txt", "logs/core.pickle", "hook/report.html"):
        (lane / name).parent.mkdir(exist_ok=True)
        (lane / name).write_text("private")

    publish(lane, repo.url, ROOMY)

    assert not [file for file in repo.files() if file.endswith(("dump.txt", ".pickle", "report.html"))]


def test_a_secret_of_this_shell_in_a_pictures_metadata_stops_the_push(repo, run, monkeypatch):
    lane, info = run(), PngImagePlugin.PngInfo()
    info.add_text("workflow", '{"key": "made-up-0123456789abcdef"}', zip=True)
    Image.new("RGB", (8, 8)).save(lane / "screenshots/swirl.png", pnginfo=info)
    monkeypatch.setenv("SERVICE_API_KEY", "made-up-0123456789abcdef")

    with pytest.raises(ConfigError, match=r"screenshots/swirl\.png holds the value of this shell's SERVICE_API_KEY"):
        publish(lane, repo.url, ROOMY)
    assert not git("for-each-ref", cwd=repo.folder)


def test_a_run_of_format_1_is_published_and_opens_the_gate(repo, tmp_path):
    lane = shutil.copytree(Path(__file__).parents[1] / "samples/format-1/linux-cpu", tmp_path / "main/linux-cpu")
    results = json.loads((lane / "results.json").read_text())
    results["provenance"]["uncommitted_changes"] = False
    (lane / "results.json").write_text(json.dumps(results | {"commit_hash": COMMIT}))

    publish(lane, repo.url, ROOMY)

    assert gate("main", COMMIT, repo.url).passed == ["linux-cpu"]


def test_a_site_of_format_1_keeps_its_results_and_history_through_a_publish(repo, run):
    samples = Path(__file__).parents[1] / "samples"
    folders = {"": samples / "sites/format-1", "main/": samples / "format-1"}
    stored = {
        prefix + file.relative_to(folder).as_posix(): file.read_text()
        for prefix, folder in folders.items()
        for file in filter(Path.is_file, folder.rglob("*"))
    }
    repo.seed(stored)

    publish(run("dev/linux-cpu"), repo.url, ROOMY)

    assert repo.files() >= stored.keys() and repo.verdicts("main", "linux-cpu") == ["passed"]
    assert all(repo.read(name) == text for name, text in stored.items() if name.startswith("main/linux-cpu/"))
    assert "3 of 3 workflows passed" in repo.read("main/index.html")
