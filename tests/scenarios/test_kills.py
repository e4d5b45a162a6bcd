"""kill -9 at each step of the put-back lifecycle, with real processes."""

import threading

import pytest

from tests.scenarios.harness import WITH_LIBRARY, until

TESTS = """
import pytest
from gate import wait_at

def test_first(site, attempt):
    wait_at("first")
    site.post("assistant/save", {"name": "Run's", "prompt": ""})
    attempt.produce()

@pytest.mark.scenario(needs="first", tags="changes-library")
def test_second(site):
    assert [style["name"] for style in site.post("assistant/state", {})["styles"]] == ["Woodcut", "Polaroid", "Run's"]
    assert site.post("assistant/state", {})["settings"]["model"] == "the run's"
"""
_PINS = ["pin"] * 3
_BACK_UP = ["back_up", "pin"]
STEPS = {
    "start": [*_PINS, *_BACK_UP, "replace", *_BACK_UP, "configure", "save"],
    "take-back": [*_BACK_UP, "restore", "write_settings_file", *_PINS],
    "resume": [*_PINS, "write_settings_file", *_BACK_UP, "restore", *_BACK_UP, "delete_backup"],
    "end": [*_BACK_UP, "restore", "write_settings_file", *_PINS],
}
LIFE = [(phase, action) for phase, actions in STEPS.items() for action in actions]
CHANGES = {action for _, action in LIFE}


class Life:
    """A run that is paused, has the library taken back and added to, and is resumed."""

    def __init__(self, bench, site, kill_at=None):
        self.bench, self.site, self.users = bench, site, site.data()
        self.killed, self._kill_at, self._processes = threading.Event(), kill_at, []
        self._steps = {"before": 0, "after": 0}
        bench.declare(WITH_LIBRARY)
        bench.write("test_life.py", TESTS)
        site.trap = self._trap

    def until_paused(self):
        self._processes.append(self.bench.start("run", self.bench.pack, "--set", "reset=on"))
        if self._wait((self.bench.folder / "first.reached").exists):
            self.bench.run.ask("pause")
        self.bench.open("first")
        return self._wait(lambda: self.bench.run.progress().state == "paused")

    def take_back(self):
        self._processes.append(task := self.bench.start("task", self.bench.pack, "put-back"))
        if self._wait(lambda: task.poll() is not None):
            assert self.site.data() == self.users
            self.site.library.save("Added while paused", "")
            self.site.library.configure(model="changed while paused")
            self.users = self.site.data()
        return not self.killed.is_set()

    def live(self):
        if self.until_paused() and self.take_back():
            self.bench.run.ask(None)
            self._wait(lambda: self._processes[0].poll() is not None)

    def kill(self):
        for process in self._processes:
            process.kill()
            process.wait()
        self.killed.set()

    def recover(self, way_back):
        assert self.bench.run.progress().state == "interrupted"
        if way_back == "put-back":
            self.bench.task("put-back")
            assert self.site.data() == self.users
        self.bench.do("resume")
        assert self.site.data() == self.users
        assert self.bench.statuses() == {"first.1": "passed", "second.1": "passed"}

    def _wait(self, condition):
        until(lambda: self.killed.is_set() or condition())
        if self._kill_at and self._steps[self._kill_at[1]] > self._kill_at[0]:
            self.killed.wait()
        return not self.killed.is_set()

    def _trap(self, moment, action):
        if action not in CHANGES or self.killed.is_set():
            return False
        self._steps[moment] += 1
        if (self._steps[moment] - 1, moment) != self._kill_at:
            return False
        if (action, moment) == ("restore", "before"):
            (self.site.folder / "styles.json").write_text("[]")  # Half done.
        self.kill()
        return True


def cases():
    for step, (phase, action) in enumerate(LIFE):
        if LIFE[step - 1 : step + 2].count((phase, "pin")) == 3:
            continue
        for moment, way_back in (("before", "resume"), ("after", "put-back")):
            quick = (phase, action, moment) == ("end", "restore", "before")
            marks = () if quick else pytest.mark.slow
            yield pytest.param(step, moment, way_back, id=f"{step}-{phase}-{moment}-{action}", marks=marks)


@pytest.mark.slow
def test_these_are_all_the_steps(bench, site):
    life = Life(bench, site)
    life.live()

    assert [action for action in site.actions if action in CHANGES] == [action for _, action in LIFE]
    assert site.data() == life.users
    assert bench.statuses() == {"first.1": "passed", "second.1": "passed"}


@pytest.mark.parametrize(("step", "moment", "way_back"), list(cases()))
def test_the_users_data_comes_back(bench, site, step, moment, way_back):
    life = Life(bench, site, (step, moment))
    life.live()

    assert life.killed.is_set()
    life.recover(way_back)


@pytest.mark.slow
@pytest.mark.parametrize("way_back", ["resume", "put-back"])
@pytest.mark.parametrize("taken_back", [False, True])
def test_it_comes_back_after_a_kill_while_paused(bench, site, taken_back, way_back):
    life = Life(bench, site)
    life.until_paused()
    if taken_back:
        life.take_back()
    life.kill()

    life.recover(way_back)


@pytest.mark.slow
@pytest.mark.parametrize("way_back", [("resume",), ("task", "PACK", "put-back")])
def test_folders_come_back_after_a_kill(bench, site, way_back):
    (library := bench.folder / "my library" / "deep").mkdir(parents=True)
    (library / "mine.bin").write_bytes(b"\x00\xff")
    bench.declare('[library]\nfolders = { items = "../my library" }\nsettings_files = "../library/settings.json"')
    bench.write(
        "test_it.py",
        f"""
        import shutil
        from gate import wait_at

        def test_it(site):
            shutil.rmtree({str(library.parent)!r}, ignore_errors=True)
            site.post("assistant/configure", {{"model": "the run's"}})
            wait_at("it")
        """,
    )
    users, running = site.data(), bench.start("run", bench.pack)
    bench.reach("it")
    running.kill()
    running.wait()
    bench.open("it")

    bench.do(*(bench.pack if word == "PACK" else word for word in way_back))
    assert (library / "mine.bin").read_bytes() == b"\x00\xff"
    assert site.data() == users
