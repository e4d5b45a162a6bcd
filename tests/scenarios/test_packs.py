"""Reading a pack, choosing from it, and reading a stored run."""

import pytest

from comfy_test.errors import ConfigError
from comfy_test.scenarios import control
from comfy_test.scenarios.model.run import Attempt, Progress, Record, Selection
from comfy_test.scenarios.plan import selected, settings_from, slots_of
from comfy_test.scenarios.store.pack_folder import read_pack
from comfy_test.scenarios.store.runs import new_run_folder
from comfy_test.scenarios.store.sites import site_named
from tests.scenarios.tiny_site import EXAMPLE


@pytest.fixture(scope="module")
def example():
    return control.load(EXAMPLE)


@pytest.mark.parametrize(
    ("selection", "web", "ids"),
    [
        ({}, False, ["new-style", "use-style", "delete"]),
        ({}, True, ["new-style", "from-an-image", "use-style", "delete"]),
        ({"ids": ["Delete"]}, True, ["new-style", "delete"]),
        ({"sections": ["create"]}, False, ["new-style"]),
        ({"tags": ["smoke"], "ids": ["from-an-image"]}, True, ["new-style", "from-an-image", "use-style"]),
    ],
)
def test_a_selection_brings_what_it_needs(example, selection, web, ids):
    assert [test.id for test in selected(example, Selection(**selection), {"web": web})] == ids


def test_the_label_picks_the_number_of_attempts(example):
    assert [len(slots_of(example.tests[:1], label)) for label in ("FAKE", "other", "")] == [2, 3, 3]


@pytest.mark.parametrize(
    ("selection", "settings", "cause"),
    [
        ({"ids": ["delte"]}, {}, "Did you mean 'delete'"),
        ({"ids": ["from-an-image"]}, {}, "only with the setting 'web' on"),
        ({}, {"put_back": "on"}, "Did you mean 'putBack'"),
        ({}, {"web": "maybe"}, "on or off"),
        ({}, {"tone": "loud"}, "Unknown tone 'loud'"),
    ],
)
def test_a_wrong_choice_is_named(example, selection, settings, cause):
    with pytest.raises(ConfigError, match=cause):
        selected(example, Selection(**selection), settings_from(example.pack, settings))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('titel = "x"', "Did you mean 'title'"),
        ('title = "x"\nschema = 2', "Update comfy-test"),
        ('title = "x"\nsetup = "hooks.py"', "module:function"),
        ('title = "x"\n[flags]\na = { kind = "bad" }', "flags.a.kind"),
        ('title = "x"\n[settings]\na = { type = "switch", default = "no" }', "true or false"),
        ('title = "x"\n[library]\nknown = "a"', "either `hooks` or `folders`"),
        ('title = "x"\n[tasks]\nreport = { run = "a:b" }', "built in"),
    ],
)
def test_a_wrong_pack_file_is_named(tmp_path, text, cause):
    (tmp_path / "scenarios.toml").write_text(text)

    with pytest.raises(ConfigError, match=cause):
        read_pack(tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({}, "has no test"),
        ({"test_a.py": "import nothing"}, "test_a.py doesn't load:\n.*No module named 'nothing'"),
        ({"test_a.py": "def test_a(): pass", "conftest.py": "1 / 0"}, "conftest.py:1: ZeroDivisionError"),
        ({"test_a.py": "def test_a(): pass", "test_b.py": "def test_A(): pass"}, "both have the id"),
        ({"test_a.py": "def test_a(): pass", "test_a.json": '{"test_a": {"needs": "a"}}'}, "a needs a"),
        ({"test_a.py": "def test_a(): pass", "test_a.json": '{"test_a": {"id": "../a"}}'}, "Use letters"),
        ({"test_a.py": "def test_a(): pass", "test_a.json": '{"test_b": {}}'}, "Unknown test function 'test_b'"),
        ({"test_a.py": "import pytest\n@pytest.mark.scenario(atempts=2)\ndef test_a(): pass"}, "mean 'attempts'"),
        ({"test_a.py": "import os; os._exit(4)"}, "exit code 4"),
        (
            {"test_a.py": "def test_a(): pass", "test_b.py": "import pytest; pytest.importorskip('no')"},
            "test_b.py skips",
        ),
    ],
)
def test_a_pack_that_does_not_load_says_why_and_leaves_no_run(bench, files, cause):
    for name, text in files.items():
        bench.write(name, text)

    with pytest.raises(ConfigError, match=cause):
        control.create(bench.pack, bench.logs)
    assert not list(bench.logs.glob("*/*"))


def test_the_list_and_a_run_have_the_same_tests_wherever_those_lie(bench):
    for folder in (bench.folder / "shared", bench.pack / "build"):
        folder.mkdir()
        (folder / f"test_{folder.name}.py").write_text(f"def test_{folder.name}(): pass")
    (bench.pack / "linked").symlink_to(bench.folder / "shared")
    (bench.folder / "shared" / "back").symlink_to(bench.pack)
    bench.write("__init__.py", "import folder_paths")

    tests = control.create(bench.pack, bench.pack / "logs").run().catalogue.tests

    assert [test.id for test in tests] == ["build", "shared"]
    assert control.load(bench.pack).tests == tests


@pytest.mark.parametrize(("lane", "cause"), [("linux-cpy", "Did you mean 'linux-cpu'"), ("macos-cpu", "Linux engine")])
def test_a_wrong_lane_leaves_no_run(tmp_path, lane, cause):
    with pytest.raises(ConfigError, match=cause):
        control.create(EXAMPLE, tmp_path, lane=lane)
    assert not list(tmp_path.iterdir())


def test_an_address_may_be_typed_loosely():
    assert [site_named(text) for text in (" Lane", "127.0.0.1:8189/wp", "https://a.test/#x")] == [
        "lane",
        "http://127.0.0.1:8189/wp/",
        "https://a.test/",
    ]
    with pytest.raises(ConfigError, match="neither"):
        site_named("http://a.test:port")


def test_a_line_that_a_kill_cut_short_is_dropped(tmp_path):
    def record(key):
        about = {"title": "", "test": "a", "number": 1, "section": "", "started": ""}
        return Record(attempt=Attempt(key=key, status="passed", **about))

    run = new_run_folder(tmp_path, "A pack")
    run.save_progress(Progress(state="running"))
    run.add(record("a.1"))
    with (run.path / "attempts.jsonl").open("ab") as index:
        index.write(b'{"title": "cut')

    assert (list(run.attempts()), run.progress().state) == (["a.1"], "interrupted")
    with run.supervising():
        run.add(record("a.2"))
        assert (list(run.attempts()), run.progress().state) == (["a.1", "a.2"], "running")
