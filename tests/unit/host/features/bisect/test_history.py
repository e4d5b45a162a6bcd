from datetime import date

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.features.bisect.history import comfyui_at
from comfy_test.host.images import stages
from comfy_test.host.images.comfyui import find_comfyui
from comfy_test.host.io.git import Git
from comfy_test.host.settings.sources import Sources
from tests.unit.host.features.bisect.histories import history_of, line, numbers, repository
from tests.unit.host.samples import closed_port, git, journal_and_events


def test_a_users_repository_is_only_read(tmp_path):
    def state():
        return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in tmp_path.rglob("*")}

    repository(tmp_path, line(5))
    before = state()
    history = history_of(tmp_path, "c1", "latest")
    comfyui_at(history.bad, history, Sources(), Git(Sources()))

    assert numbers(history.between) == [2, 3, 4, 5]
    assert state() == before


def test_a_remotes_history_is_whole_whatever_other_runs_fetch_of_it(tmp_path):
    url, sources = repository(tmp_path, line(9)).as_uri(), Sources()
    find_comfyui(url, "c5", sources, Git(sources), journal_and_events()[0], refresh=False)
    short = git(tmp_path, "rev-parse", "--short", "c2").strip()

    assert numbers(history_of(url, short, "latest").between) == list(range(3, 10))
    assert numbers(history_of(url, "HEAD~2", "main").between) == [8, 9]


def test_a_remote_is_asked_again_and_a_commit_on_no_branch_is_fetched(tmp_path):
    url = repository(tmp_path, line(2)).as_uri()
    history_of(url)
    moved = git(tmp_path, "commit-tree", "-p", "main", "-m", "3", "main^{tree}").strip()
    pulled = git(tmp_path, "commit-tree", "-p", moved, "-m", "4", "main^{tree}").strip()
    git(tmp_path, "update-ref", "refs/heads/main", moved)
    git(tmp_path, "update-ref", "refs/pull/1/head", pulled)

    assert numbers(history_of(url, bad="latest").between) == [1, 2, 3]
    assert numbers(history_of(url, bad=pulled).between) == [1, 2, 3, 4]
    with pytest.raises(ConfigError, match=f"{url} has no ComfyUI version"):
        history_of(url, bad="f" * 40)


def test_an_unreachable_remote_is_broken():
    with closed_port() as url, pytest.raises(BrokenError, match="COMFY_TEST_COMFYUI_REPO"):
        history_of(f"{url}/ComfyUI")


def test_a_good_commit_on_a_side_branch_has_a_fork(tmp_path):
    history = history_of(repository(tmp_path, [[], [0], [1], [1], [3]]), "c2")

    assert (numbers(history.forks), numbers(history.between)) == ([1], [3, 4])


@pytest.mark.parametrize(
    ("good", "bad", "words"),
    [
        ("c1", "c1", "the same commit"),
        ("c2", "c1", "swapped"),
        ("c0", "c3", "no history in common"),
        ("c0", "--all", "has no ComfyUI version '--all'"),
    ],
)
def test_ends_that_make_no_range_are_refused(tmp_path, good, bad, words):
    with pytest.raises(ConfigError, match=words):
        history_of(repository(tmp_path, [[], [0], [1], []]), good, bad)


def test_a_shallow_clone_is_refused_only_if_it_lacks_part_of_the_range(tmp_path):
    url = repository(tmp_path / "whole", line(9)).as_uri()
    git(tmp_path, "clone", "--quiet", "--depth=3", url, "cut")
    git(tmp_path / "cut", "fetch", "--quiet", "--depth=1", "origin", "tag", "c1")

    assert numbers(history_of(tmp_path / "cut", "main~2").between) == [8, 9]
    with pytest.raises(ConfigError, match="--unshallow"):
        history_of(tmp_path / "cut", "c1")


def test_commits_with_one_requirements_file_share_an_image_of_the_newest_ones_day(tmp_path):
    texts = ["torch\n", "torch\n", None, "torch\n", "torch\nav\n", "torch\nav\n"]
    history, sources = history_of(repository(tmp_path, line(5), texts.__getitem__)), Sources()
    found = [comfyui_at(c, history, sources, Git(sources)) for c in history.commits.values() if c.requirements]
    tags = [stages.requirements_stage(stages.Stage("torch", "", 0), each, (), sources).tag for each in found]

    assert [tags.index(tag) for tag in tags] == [0, 0, 0, 3, 3]
    assert [each.as_of for each in found] == [date(2023, 11, 19)] * 3 + [date(2023, 11, 21)] * 2
    assert found[0].day == date(2023, 11, 14)
