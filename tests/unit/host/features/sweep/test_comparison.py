"""--against and --from: which packs did this commit break, and which broke for another cause?"""

import json
import shutil

import pytest
from markdown_it import MarkdownIt

from tests.unit.host.features.sweep.scripted import packs_in
from tests.unit.host.samples import commit, git, write


@pytest.fixture
def night(sweep, launcher, tmp_path):
    """Sweeps six remote packs on the ComfyUI of the moment."""
    commit(tmp_path / "ComfyUI", {"requirements.txt": "", "tiles": ""})
    files = {"core": {"needs": "tiles"}, "user": {"uses": "colour"}, "old": {"outcome": "KeyError: 'x'"}}
    for name in ("core", "user", "old", "edited", "moody", "sound"):
        commit(tmp_path / name, {"__init__.py": "", "outcome": "", "nodes": "A B"} | files.get(name, {}))
    names = "".join(f"{(tmp_path / name).as_uri()}\n" for name in ("core", "user", "old", "edited", "moody", "sound"))
    launcher.index["colour"] = "1.4"

    (listed := tmp_path / "packs.txt").write_text(names)

    def run(*flags, packs=listed):
        done = sweep(*(["--packs-from", packs] if packs else []), "--comfyui-repo", tmp_path / "ComfyUI", *flags)
        if (file := done.folder / "regressions.json").exists():
            done.found = {each["name"]: each for each in json.loads(file.read_text())["regressions"]}
            done.blames = {name: each["blame"] for name, each in done.found.items()}
        return done

    return run


def break_comfyui(tmp_path):
    git(tmp_path / "ComfyUI", "rm", "tiles")
    return commit(tmp_path / "ComfyUI", {})


def test_each_regression_is_run_again_on_both_sides_and_gets_its_own_blame(night, launcher, tmp_path):
    first = night("--against", "previous")
    later = break_comfyui(tmp_path)
    launcher.index["colour"], launcher.fails_once = "2.0", {"moody"}
    commit(tmp_path / "edited", {"nodes": "A"})

    second = night("--against", "previous")

    assert (first.code, second.code) == (0, 1)
    assert second.blames == {"core": "comfyui", "user": "dependency", "moody": "flaky", "edited": "pack"}
    assert second.found["user"]["likeliest_cause"].startswith("package colour 1.4 -> 2.0. ")
    assert later[:8] in second.found["core"]["likeliest_cause"]
    assert (second.found["edited"]["code"], second.found["edited"]["lost_nodes"]) == ("lost-nodes", ["B"])
    assert sorted(launcher.ran[6:]) == sorted([*second.blames] * 2)
    assert all((second.folder / path / "results.json").is_file() for path in second.found["core"]["runs"].values())


def test_from_keeps_the_packs_commits_their_packages_and_the_flags(night, launcher, tmp_path):
    first = night("--levels", "syntax,registration", "--seed", 7)
    break_comfyui(tmp_path)
    launcher.index["colour"] = "2.0"
    commit(tmp_path / "edited", {"outcome": "SyntaxError: oops"})
    shutil.rmtree(tmp_path / "sound")

    second = night("--from", first.folder, packs=None)

    assert (second.code, second.blames) == (1, {"core": "comfyui"})
    then, now = (
        [(lane["commit_hash"], lane["provenance"]["levels"]) for lane in json.loads(each.out)]
        for each in (first, second)
    )
    assert then == now
    assert json.loads(next(second.folder.glob("sound-*/*/*/lock.json")).read_text())["settings"]["seed"] == 7


def test_the_list_of_regressions_names_their_commits_for_packs_from_and_for_from(night, launcher, tmp_path):
    first = night()
    tested = git(tmp_path / "core", "rev-parse", "HEAD").strip()
    break_comfyui(tmp_path)
    listed = night("--against", first.folder).folder / "regressions.txt"
    commit(tmp_path / "core", {"needs": ""})

    assert [(lane["commit_hash"], lane["verdict"]) for lane in json.loads(night(packs=listed).out)] == [
        (tested, "failed")
    ]
    assert night("--from", first.folder, packs=listed).verdicts == [("core", "failed")]


def test_old_and_flaky_failures_give_0_and_a_lane_that_lost_its_verdict_gives_3_once(night, launcher):
    night()
    launcher.fails_once = {"moody"}
    flaky = night("--against", "previous")
    launcher.outage = {"sound"}

    assert (flaky.code, flaky.blames) == (0, {"moody": "flaky"})
    assert [night("--against", "previous").code for _ in range(2)] == [3, 0]


@pytest.mark.parametrize("mishap", ["outage", "fails_once"])
def test_a_night_without_a_sound_verdict_hides_no_later_regression(night, launcher, tmp_path, mishap):
    night()
    setattr(launcher, mishap, {"core"})
    night("--against", "previous")
    launcher.outage = set()
    break_comfyui(tmp_path)

    assert night("--against", "previous").blames == {"core": "comfyui"}


def test_a_regression_whose_second_run_breaks_is_unconfirmed_and_still_fails_the_sweep(night, launcher, tmp_path):
    night()
    break_comfyui(tmp_path)
    launcher.trial_fault = lambda _: launcher.trials == 4 and "The earlier image is gone."

    done = night("--against", "previous", "--name", "n")

    assert (done.code, done.blames) == (1, {"core": "unconfirmed"})
    assert (night("--against", "previous", "--name", "n").blames, launcher.ran) == ({"core": "comfyui"}, ["core"])


def test_previous_is_no_sweep_of_a_few_of_the_packs_or_of_other_levels(night, tmp_path):
    whole = night()
    night(packs=write(tmp_path, {"few.txt": (tmp_path / "core").as_uri()}) / "few.txt")
    night("--levels", "syntax")

    assert f"0 regressions since {whole.folder.name}\n" in night("--against", "previous").err


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (["--against", "."], "is not a sweep's folder"),
        (["--from", "absent"], "is not a sweep's folder"),
        (["--from", "FIRST", "--env", "A=b"], "a different --env"),
        (["--from", "FIRST", "--levels", "syntax"], "a different --levels"),
        (["--from", "FIRST", "ann/other"], "did not test https://github.com/ann/other"),
        (["--against", ""], "need a value"),
    ],
)
def test_a_wrong_comparison_is_refused_before_any_lane(night, launcher, tmp_path, flags, words):
    first = night("--levels", "registration").folder

    done = night(*(first if flag == "FIRST" else flag for flag in flags))

    assert (done.code, launcher.ran, words in done.err) == (2, [], True), done.err
    assert list(tmp_path.glob("logs/*")) == [first]


def test_a_packs_text_stays_text_in_the_markdown(sweep, tmp_path):
    hostile = "KeyError: `` @ann #1 <img src=x>\n\n# [a](b) ![c](d) `"
    sweep(*packs_in(tmp_path, {"*a*_`b`": "", "c": ""}))

    done = sweep(*packs_in(tmp_path, {"*a*_`b`": hostile, "c": ""}), "--against", "previous")

    blocks = MarkdownIt().parse((done.folder / "regressions.md").read_text())
    parts = [part for block in blocks for part in block.children or ()]
    assert {part.type for part in parts} <= {"text", "code_inline", "softbreak"}
    assert [part.type for part in parts if "@ann" in part.content or "*a*" in part.content][:2] == ["code_inline"] * 2
