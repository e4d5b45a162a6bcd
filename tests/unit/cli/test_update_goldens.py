"""`docker run --update-goldens`, with a recorded run in place of the engine's."""

import json
from itertools import count

import pytest
from PIL import Image

from comfy_test.cli.display import goldens
from comfy_test.errors import ConfigError
from comfy_test.host.io.git import Git
from comfy_test.host.output.recording import run_and_record
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.workflows import discover
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from comfy_test.model.lock import LockedPack, Settings
from comfy_test.model.options import RunOptions
from comfy_test.model.secrets import MASK
from comfy_test.model.workflow import StandIns
from tests.unit.host.samples import api, png, run_started, write

FOLDER = "tests/goldens/cpu/blur"
PICTURE = png(prompt=api("Blur"), workflow=api("Blur"))


@pytest.fixture
def update(cli, pack, tmp_path, monkeypatch):
    """update(name=[what it shows]) passes; an event among those is emitted as it is."""
    numbers = count()
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")

    def run(*flags, finishes=True, **workflows):
        folder = tmp_path / f"logs/{next(numbers)}/local/linux-cpu"

        def steps(journal):
            settings = Settings(lane="linux-cpu", levels=("execution",))
            journal.emit(ev.RunPlanned(pack=LockedPack(name="Pack", content_hash=""), settings=settings))
            journal.emit(ev.LevelStarted(level="execution"))
            for name, items in workflows.items():
                journal.emit(ev.WorkflowStarted(workflow=name))
                for position, item in enumerate(items, 1):
                    which = {"node_id": "3", "node": "Save", "position": position}
                    if isinstance(item, bytes):
                        write(folder, {(file := f"outputs/{name}/3-{position}.png"): item})
                        item = ev.OutputKept(file=file, **which)
                    journal.emit(ev.OutputKept(text=item, **which) if isinstance(item, str) else item)
                if not any(isinstance(item, ev.WorkflowEnded) for item in items):
                    journal.emit(ev.WorkflowEnded(workflow=name, status="pass"))
            if finishes:
                journal.emit(ev.LevelEnded(level="execution"))

        start = run_started(levels=("execution",), workflows=tuple(workflows))
        monkeypatch.setattr(
            goldens, "run_on_docker", lambda *_: [run_and_record(folder, start, steps, ["hunter2"], [])]
        )
        return cli("docker", "run", pack, "--update-goldens", *flags)

    return run


def held(folder):
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def test_goldens_are_stored_and_never_taken_for_workflows(update, pack):
    done = update(blur=[PICTURE, "key hunter2"])

    assert done.code == 0
    assert f"{FOLDER}: wrote Save-3-1.png, Save-3-2.txt, goldens.json" in done.out
    assert (pack / FOLDER / "Save-3-2.txt").read_text() == f"key {MASK}"
    assert json.loads((pack / FOLDER / "goldens.json").read_text())["schema"] == 1
    with Image.open(pack / FOLDER / "Save-3-1.png") as golden:
        assert (golden.size, golden.info) == ((2, 2), {})
    write(pack / FOLDER, {"goldens.json": '<<<<<<< "links"', "Save-3-1.png": PICTURE})
    assert [workflow.file for workflow in discover(open_local(pack).source).workflows] == ["workflows/blur.json"]


def test_stale_goldens_go_and_all_else_stays(update, pack):
    update(blur=[PICTURE, "old words"], other=["kept"])
    write(pack / FOLDER, {"notes.txt": "mine", "save-3-3.txt": "mine too"})
    done = update(blur=[PICTURE, PICTURE, "new words"])
    now = held(pack / FOLDER)

    assert "1 file unchanged; removed Save-3-2.txt" in done.out
    assert set(now) == {"goldens.json", "Save-3-1.png", "Save-3-2.png", "Save-3-3-2.txt", "notes.txt", "save-3-3.txt"}
    assert (now["save-3-3.txt"], now["Save-3-3-2.txt"]) == (b"mine too", b"new words")
    assert held(pack / "tests/goldens/cpu/other")["Save-3-1.txt"] == b"kept"
    update(blur=[], other=[])
    assert (set(held(pack / FOLDER)), (pack / "tests/goldens/cpu/other").exists()) == (
        {"notes.txt", "save-3-3.txt"},
        False,
    )


@pytest.mark.parametrize(
    ("event", "finishes"),
    [
        (ev.WorkflowEnded(workflow="blur", status="fail"), True),
        (ev.WorkflowEnded(workflow="blur", status="skipped"), True),
        (ev.Found(finding=finding("error", "js-throws", "It throws.", "Mend it.", workflow="blur")), True),
        (ev.Step(text="The lane is lost"), False),
    ],
)
def test_only_a_whole_run_with_no_error_gives_goldens(update, pack, event, finishes):
    update(blur=["good words"])
    before = held(pack / FOLDER)
    done = update(blur=["bad words", event], finishes=finishes)

    assert held(pack / FOLDER) == before
    assert "left as it was" in done.out or "Nothing is stored" in done.out


@pytest.mark.parametrize(
    "link", ["tests", "tests/goldens/cpu", FOLDER, f"{FOLDER}/goldens.json", f"{FOLDER}/Save-3-1.txt"]
)
def test_nothing_is_written_through_a_link(update, pack, tmp_path, link):
    update(blur=["old words"])
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (pack / link).symlink_to((pack / link).rename(elsewhere / "moved"))
    before = {file: file.read_bytes() for file in elsewhere.rglob("*") if file.is_file()}
    done = update(blur=["new words"])

    assert (done.code, "is a link" in done.out + done.err) == (2, True)
    assert {file: file.read_bytes() for file in elsewhere.rglob("*") if file.is_file()} == before != {}


def test_a_manifest_that_is_not_ours_is_left(update, pack):
    write(pack / FOLDER, {"goldens.json": '{"mine": 1}'})
    done = update(blur=["words"], other=["words"])

    assert (done.code, held(pack / FOLDER)) == (2, {"goldens.json": b'{"mine": 1}'})
    assert f"delete {FOLDER}" in done.out
    assert (pack / "tests/goldens/cpu/other/goldens.json").exists()


def test_a_lane_cant_name_another_file_or_folder(update, pack):
    odd = ev.OutputKept(node_id="../../x", node="../Save", text="words")
    done = update(blur=[odd], other=[ev.OutputKept(node_id="1", node="Save", file="outputs/../session.log")])

    assert set(held(pack / FOLDER)) == {"_Save-_x-1.txt", "goldens.json"}
    assert (done.code, (pack / "tests/goldens/cpu/other").exists()) == (2, False)


def test_gitignore_is_warned_of_and_json_stays_json(update, pack):
    write(pack, {".gitignore": "*.png\n"})
    done = update("--json", blur=[PICTURE, "words"])

    assert json.loads(done.out)[0]["verdict"] == "passed"
    assert f"No run can compare with {FOLDER}/Save-3-1.png: .gitignore hides it" in done.err


def test_a_remote_pack_is_refused(cli):
    done = cli("docker", "run", "ann/ComfyUI-Helper", "--update-goldens")

    assert (done.code, "must be a local folder" in done.err) == (2, True)


def plan(pack, config="", /, **asked):
    write(pack, {"comfy-test.toml": config, "workflows/b.json": api("Blur"), "workflows/c.json": api("Blur")})
    return plan_run(Request(**asked), open_local(pack), read_config(pack), Git(Sources()))[0]


def test_the_config_sets_tolerances_and_switches_workflows_off(update, pack):
    config = "[test.goldens]\ntolerance = 3\n[test.goldens.workflows]\nb.tolerance = 0\nblur.enabled = false\n"

    assert plan(pack, config).job.goldens.tolerances == {"b": 0, "c": 3}
    assert "switches it off" in update(blur=["words"]).out
    assert not (pack / FOLDER).exists()


@pytest.mark.parametrize(
    ("config", "asked", "words"),
    [
        ("[test.goldens.workflows]\nblurr.tolerance = 2", {}, "Did you mean 'blur'"),
        ("[test.goldens]\ntolerance = -1", {}, "tolerance"),
        ("[test.goldens]\ntolerance = true", {}, "tolerance"),
        ("[test]\ntolerance = 2", {}, "belongs under .test.goldens."),
        ("", {"update_goldens": True, "levels": ("validation",)}, "needs workflows to run"),
    ],
)
def test_wrong_usage_is_refused(pack, config, asked, words):
    with pytest.raises(ConfigError, match=words):
        plan(pack, config, **asked)


def test_goldens_that_no_lane_gets_are_not_passed_over_in_silence(update, pack):
    update(blur=["words"])
    assert plan(pack).findings == ()
    write(pack, {".gitignore": "goldens/\n"})
    assert [(found.severity, found.code) for found in plan(pack).findings] == [("warning", "golden-hidden")]


def test_a_lane_is_told_of_no_secret_that_it_does_not_have(pack):
    asked = {"pack": "https://ann:pack-login@git.invalid/pack", "secrets": {"KEY": "hunter2"}}

    assert (plan(pack, **asked).job.secret_values, plan(pack).job.secret_values) == (("hunter2",), ())


def test_repeat_says_what_it_cant_tell(pack):
    codes = [[found.code for found in plan(pack, options=RunOptions(repeat=times)).findings] for times in (1, 2, 3)]

    assert codes == [[], ["repeat-inconclusive"], []]
    assert [found.code for found in plan(pack, options=RunOptions(repeat=3), levels=("install",)).findings] == [
        "config-no-effect"
    ]


@pytest.mark.parametrize("stand_ins", [{"models": [{"path": "vae/a.pt", "kind": "SD VAE"}]}, {"left_out": ["Other"]}])
def test_a_run_with_stand_ins_makes_no_golden_and_removes_none(update, pack, stand_ins):
    update(blur=["real words", PICTURE])
    before = held(pack / FOLDER)
    ends = {n: ev.WorkflowEnded(workflow=n, status="pass", stand_ins=StandIns(**stand_ins)) for n in ("blur", "new")}

    done = update(**{name: ["noise", end] for name, end in ends.items()})

    assert (done.code, held(pack / FOLDER), (pack / "tests/goldens/cpu/new").exists()) == (0, before, False)
    assert " ".join(done.out.split()).count("a run with stand-ins makes no golden") == 2
