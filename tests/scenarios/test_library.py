"""The library guard in this process, cut short before and after every write, for both kinds of library."""

import json
import os
import random
import runpy
import shutil
import sys
from contextlib import suppress
from itertools import count
from types import SimpleNamespace

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.scenarios.library import folders, lifecycle
from comfy_test.scenarios.library.tasks import library_guard_for, run_built_in
from comfy_test.scenarios.model.ledger import read_ledger
from comfy_test.scenarios.model.pack import Pack
from comfy_test.scenarios.model.protocol import RunState, WorkerConfig
from tests.scenarios.tiny_site import EXAMPLE, users_data, users_library

HOOKS = SimpleNamespace(
    __name__="example_backups",
    **{k: v for k, v in runpy.run_path(str(EXAMPLE / "scenarios" / "backups.py")).items() if k[0] != "_"},
)
LIBRARIES = {
    "hooks": {"hooks": "example_backups"},
    "folders": {"folders": {"styles": "../app/styles"}, "settings_files": ["../app/settings.json"]},
}


class Killed(BaseException):
    pass


class Fuse:
    left = -1

    def tick(self):
        self.left -= 1
        if self.left == -1:
            raise Killed

    def around(self, function):
        def fused(*arguments):
            self.tick()
            result = function(*arguments)
            self.tick()
            return result

        return fused


class World:
    def __init__(self, folder, kind, fuse):
        self.folder, self.kind, self.fuse, self.app = folder, kind, fuse, folder / "app"
        self.library, self.actions, self.told = users_library(self.app), [], []
        self.pack = {"title": "T", "library": LIBRARIES[kind]}
        self.known = folder / "pack" / "known"
        self.known.parent.mkdir()
        if kind == "folders":
            (self.app / "styles" / "empty").mkdir(parents=True)
            (self.app / "styles" / "Mine").write_bytes(b"\x00\xff\r\n")
            (self.app / "styles" / "link").symlink_to("nowhere")
            (self.known / "styles").mkdir(parents=True)
        self.set_known("Known")

    def set_known(self, name):
        if self.kind == "folders":
            (self.known / "styles" / name).write_text("")
        else:
            self.known.write_text(json.dumps([{"name": name, "prompt": ""}]))

    def post(self, path, arguments):
        self.actions.append(action := path.removeprefix("assistant/"))
        if action in ("backups", "settings_file", "state"):
            return self.library.act(action, arguments)
        if action == "restore":  # An app may empty its library first.
            self.fuse.around(self.library.replace)([])
        return self.fuse.around(self.library.act)(action, arguments)

    def guard(self):
        source = str(self.folder / "pack")
        worker_config = WorkerConfig(folder=source, source=source, pack=Pack.model_validate(self.pack), collect=False)
        run_state = RunState(
            address="http://site/", ledger_folder=str(self.folder / "site"), browser="chromium", settings={}
        )
        return library_guard_for(worker_config, run_state, self, self.told.append)

    def take(self, run="a", reset=False):
        with self.guard() as guard:
            return guard.take(run, self.known if reset else None)

    def release(self, run="a", put_back=True):
        with self.guard() as guard:
            guard.release(run, put_back)

    def task(self, name, *named):
        with self.guard() as guard:
            return run_built_in(name, guard, self.known, named)

    def add(self, name):
        if self.kind == "folders":
            (self.app / "styles" / name).write_text(name)
        else:
            self.library.save(name, "")
        self.library.configure(model=name)

    def names(self):
        if self.kind == "folders":
            return {file.name for file in (self.app / "styles").iterdir()} - {"empty", "link"}
        return {style["name"] for style in self.library.styles()}

    def data(self):
        entries = sorted((self.app / "styles").rglob("*"))
        return users_data(self.app), {
            e: e.readlink() if e.is_symlink() else e.is_dir() or e.read_bytes() for e in entries
        }


@pytest.fixture(params=LIBRARIES)
def new_world(request, tmp_path, monkeypatch):
    fuse = Fuse()
    monkeypatch.setitem(sys.modules, "example_backups", HOOKS)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    for module, name in (
        (lifecycle, "write_whole"),
        (folders, "write_whole"),
        (folders, "_copy_to_disk"),
        (folders, "_remove"),
    ):
        monkeypatch.setattr(module, name, fuse.around(getattr(module, name)))

    def new():
        fuse.left = -1
        shutil.rmtree(tmp_path / "world", ignore_errors=True)
        return World(tmp_path / "world", request.param, fuse)

    return new


@pytest.fixture
def world(new_world):
    return new_world()


@pytest.mark.parametrize("way_back", ["put-back", pytest.param("resume", marks=pytest.mark.slow)])
def test_the_users_data_comes_back_after_a_kill_at_any_write(new_world, way_back):
    for step in count():
        world = new_world()
        users, world.fuse.left = world.data(), step
        with suppress(Killed):
            world.take(reset=True)
            world.add("Run's")
            world.task("put-back")
            world.add("Added while paused")
            users = world.data()
            world.take(reset=True)
            world.add("Run's too")
            world.release()
            break
        if way_back == "put-back":
            world.task("put-back")
        else:
            world.take(reset=True)
            world.add("After the kill")
            world.release()
        assert world.data() == users, step
        assert read_ledger(world.folder / "site").at_rest
    assert step > 80
    assert world.data() == users


def test_it_comes_back_after_any_mix_of_runs_tasks_and_kills(new_world):
    for seed in range(12):
        world, dice = new_world(), random.Random(seed)
        users = world.data()
        for number in range(12):
            world.fuse.left, run = dice.choice([-1, dice.randrange(30)]), dice.choice("abc")
            with suppress(Killed, ConfigError):
                match dice.randrange(3):
                    case 0:
                        world.take(run, reset=dice.random() < 0.5)
                        world.add(f"{run}{number}")
                    case 1:
                        world.release(run, put_back=dice.random() < 0.6)
                    case 2:
                        world.task(dice.choice(["put-back", "load-known", "back-up", "put-settings-back", "clean-up"]))
        world.fuse.left = -1
        world.task("put-back")
        assert world.data() == users, seed


def test_a_stopped_run_gets_its_library_and_settings_again(world):
    assert not world.take()
    world.add("Run's")
    world.release()
    assert world.names() == {"Mine"}

    assert world.take()
    assert (world.names(), world.library.settings()["model"]) == ({"Mine", "Run's"}, "Run's")


def test_with_put_back_off_the_library_stays_and_the_settings_and_pins_come_back(world):
    users = world.data()
    world.take()
    world.add("Run's")
    world.release(put_back=False)

    assert world.names() == {"Mine", "Run's"}
    assert world.data()[0][1:] == users[0][1:]
    with pytest.raises(ConfigError, match="the library of run a"):
        world.task("clean-up")
    world.take("b", reset=True)
    world.release("b")
    assert world.names() == {"Mine", "Run's"}
    world.task("put-back")
    assert world.data() == users


def test_what_the_user_adds_during_a_run_is_named_and_outlasts_clean_up(world):
    world.take()
    world.add("My new work")
    world.task("put-back")
    taken, settings = world.told[-2:]
    backup = taken.split()[2]

    assert taken.endswith("My new work.") and "changed meanwhile are kept" in settings
    for _ in range(2):
        assert world.task("clean-up").text.endswith(f"--delete {backup}")
    assert read_ledger(world.folder / "site").kept_settings.keys() == {"a"}
    with world.guard() as guard:
        assert [each.id for each in guard.backend.backups() if guard.is_ours(each)] == [backup]
        guard.backend.restore(backup)
    assert "My new work" in world.names()


@pytest.mark.parametrize("new_world", ["folders"], indirect=True)
def test_a_copy_of_folders_goes_only_if_it_holds_nothing_of_its_own(world):
    world.take()
    world.release()
    world.take("b")
    (world.app / "styles" / "Mine").write_text("edited")
    world.release("b")
    world.take("c")
    world.library.configure(model="mine now")
    world.release("c")

    deleted, *staying, _ = world.task("clean-up").text.splitlines()
    assert deleted == "Deleted 4 backups of the pack's."
    assert sorted(line.partition("copy of ")[2] for line in staying) == ["changed settings.", "styles/Mine."]


def test_the_known_library_is_imported_again_only_when_it_changes(world):
    def imports():
        with world.guard() as guard:
            return sum(backup.note.endswith("as imported") for backup in guard.backend.backups())

    for run in "ab":
        world.take(run, reset=True)
        assert world.names() == {"Known"}
        world.add("Run's")
        world.release(run)
    assert imports() == 1
    world.set_known("Newer")
    world.take("c", reset=True)
    assert imports() == 2
    assert "Newer" in world.names()


def test_clean_up_deletes_only_what_its_own_ledger_made(world):
    world.library.pin(world.library.back_up("comfy-test 000000: your library"), True)
    before = world.library.backups()
    world.take(reset=True)
    world.release()
    assert world.task("back-up").data["backup"]
    ours = [backup["id"] for backup in world.task("report").data["backups"] if backup["ours"]]

    with pytest.raises(ConfigError, match="has no backup"):
        world.task("clean-up", before[0]["id"])
    assert world.task("clean-up", *ours).text == "Deleted 4 backups of the pack's."
    assert world.library.backups() == before
    assert not any(backup["ours"] for backup in world.task("report").data["backups"])


def test_nothing_is_overwritten_when_the_users_backup_is_gone(world):
    world.take()
    with world.guard() as guard:
        guard.backend.delete(guard.ledger.kept["user"])

    with pytest.raises(BrokenError, match="of your library is gone"):
        world.task("put-back")
    assert world.names() == {"Mine"}


def test_another_pack_waits_until_the_library_is_back(world):
    world.take()
    (world.folder / "site" / "ledger.json").write_text(
        read_ledger(world.folder / "site")
        .model_copy(update={"pack": "Other", "pack_folder": "/other"})
        .model_dump_json()
    )

    with pytest.raises(ConfigError, match='task "/other" put-back'):
        world.take("b")


@pytest.mark.parametrize("new_world", ["hooks"], indirect=True)
def test_a_pin_that_does_not_hold_stops_the_run_before_any_change(world, monkeypatch):
    monkeypatch.setattr(HOOKS, "pin", lambda *_: None)

    with pytest.raises(BrokenError, match="pinned"):
        world.take(reset=True)
    assert world.names() == {"Mine"}
    assert "back_up" not in world.actions


@pytest.mark.parametrize("new_world", ["folders"], indirect=True)
@pytest.mark.parametrize(("path", "cause"), [("../app/stiles", "not a folder"), ("..", "only the library's own")])
def test_a_wrong_folder_is_refused(world, path, cause):
    world.pack["library"] = {"folders": {"styles": path}}

    with pytest.raises(ConfigError, match=cause):
        world.take()


@pytest.mark.parametrize("new_world", ["folders"], indirect=True)
def test_a_library_goes_back_where_it_came_from_after_the_pack_names_another_folder(world):
    users = world.data()
    world.take(reset=True)
    (other := world.folder / "other").mkdir()
    (other / "file").touch()
    world.pack["library"] = {"folders": {"styles": "../other"}}

    world.task("put-back")
    assert world.data() == users
    assert [file.name for file in other.iterdir()] == ["file"]


@pytest.mark.parametrize("new_world", ["folders"], indirect=True)
def test_settings_that_lie_in_the_library_do_not_come_back_with_it(world):
    (inside := world.app / "styles" / "own" / "settings").parent.mkdir()
    inside.write_text("the user's")
    world.pack["library"] = {"folders": {"styles": "../app/styles"}, "settings_files": [str(inside)]}
    world.take(reset=True)
    assert inside.read_text() == "the user's"
    inside.write_text("the run's")
    world.release()
    world.take()
    assert inside.read_text() == "the run's"
    world.release(put_back=False)

    world.task("put-back")
    assert inside.read_text() == "the user's"


@pytest.mark.parametrize("new_world", ["folders"], indirect=True)
def test_a_folder_that_is_out_under_another_address_is_refused(world):
    world.take(reset=True)
    (world.folder / "site").rename(world.folder / "another site")

    with pytest.raises(ConfigError, match="put-back --site http://site/"):
        world.take("b")
