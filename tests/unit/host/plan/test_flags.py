"""What the flags and the config make of the levels that run generated graphs, and of ComfyUI's arguments."""

import pytest

from comfy_test.host import run
from comfy_test.host.pack.neighbours import neighbour_named
from comfy_test.host.plan.plan import plan_run
from comfy_test.model.config import PeerPack
from tests.unit.host.samples import write


@pytest.fixture
def planned(cli, pack, monkeypatch):
    def plan(*flags, config=""):
        plans = []
        monkeypatch.setattr(run, "plan_run", lambda *given: plans.extend(plan_run(*given)) or [])
        done = cli("docker", "run", write(pack, {"comfy-test.toml": f"[test]\n{config}"}), *flags)
        return plans[0] if plans else done

    return plan


@pytest.mark.parametrize(
    ("flags", "config", "selected", "by_name", "dropped"),
    [
        ([], "", True, False, None),
        (["--levels", "execution"], "", False, False, None),
        ([], 'levels = ["execution"]', False, False, None),
        (["--level", "validation"], "", False, False, "--level validation"),
        (["--level", "custom"], 'custom = "__init__.py"', False, False, "--level custom"),
        (["-W", "blur"], "", False, False, "--workflow"),
        (["--update-goldens"], "", False, False, "--update-goldens"),
        (["--watch"], "", False, False, "--watch"),
        ([], "[test.linux]\nskip_workflow = true", False, False, "skip_workflow"),
        (["--levels", "all"], "", True, False, None),
        (["--save-workflows", "suite", "-W", "blur"], "", True, False, None),
        (["--levels", "syntax, Exercise"], "", True, True, None),
        (["--level", "exercise", "-W", "blur"], "", True, True, None),
        (["--watch"], 'levels = ["exercise"]\n[test.linux]\nskip_workflow = true', True, True, None),
    ],
)
def test_exercise_runs_unless_the_run_is_narrowed(planned, flags, config, selected, by_name, dropped):
    plan = planned(*flags, config=config)

    assert ("exercise" in plan.job.levels, plan.job.exercise.by_name) == (selected, by_name)
    assert plan.job.sidecar or not selected
    reason = plan.dropped_levels.get("exercise")
    assert (dropped in reason and dropped in plan.next_steps[reason]) if dropped else reason is None


def test_neighbours_come_from_the_flag_and_the_config(planned):
    config = 'neighbours = ["ann/One", {repo = "bob/Two", tag = "v1"}]'

    both, narrowed = planned("--with", "cat/one@dev", config=config), planned("--levels", "syntax", config=config)

    assert [(each.name, each.source.repo) for each in both.neighbours] == [("one", "cat/one"), ("Two", "bob/Two")]
    assert (both.job.levels[-1], both.settings.neighbours, "exercise" in both.job.levels) == (
        "neighbours",
        ("one", "Two"),
        True,
    )
    assert (narrowed.neighbours, narrowed.dropped_levels) == ((), {"neighbours": "--levels leaves it out"})
    assert "neighbours" not in planned("--levels", "all").job.levels


@pytest.mark.parametrize(
    ("spec", "peer"),
    [
        ("git@git.invalid:ann/One.git", PeerPack(repo="git@git.invalid:ann/One.git")),
        ("https://me@git.invalid/ann/One@fix/it", PeerPack(repo="https://me@git.invalid/ann/One", branch="fix/it")),
    ],
)
def test_only_an_at_sign_after_the_name_starts_a_ref(spec, peer):
    assert (neighbour_named(spec).name, neighbour_named(spec).source) == ("One", peer)


@pytest.mark.parametrize(
    ("flags", "config", "words"),
    [
        (["--levels", "neighbours"], "", "--with"),
        (["--with", "nowhere"], "", "not a folder, owner/repo, git URL or id@version"),
        ([], 'neighbours = ["/etc"]', "not a folder, owner/repo, git URL or id@version"),
        ([], "[test.exercise]\nseconds = 0", "seconds"),
    ],
)
def test_wrong_usage(planned, flags, config, words):
    done = planned(*flags, config=config)

    assert (done.code, words in done.err) == (2, True), done.err


@pytest.mark.parametrize(
    ("flags", "config", "arguments"),
    [
        (
            ["--comfyui-arg", "--preview-method auto", "--comfyui-arg=--fast"],
            "",
            ("--preview-method", "auto", "--fast"),
        ),
        ([], 'comfyui_args = ["--user-directory", "/tmp/my files"]', ("--user-directory", "/tmp/my files")),
        (["--comfyui-arg=--fast"], 'comfyui_args = "--cache-none"', ("--fast",)),
    ],
)
def test_comfyuis_arguments_come_from_the_flag_or_else_the_config(planned, flags, config, arguments):
    assert planned(*flags, config=config).job.config.comfyui_args == arguments


@pytest.mark.parametrize("argument", ["--port=1", "--listen 0.0.0.0", "--front-end-version"])
def test_an_argument_that_comfy_test_decides_is_refused(planned, argument):
    assert planned(f"--comfyui-arg={argument}").code == 2


def test_stand_ins_are_on_unless_the_flag_turns_them_off(planned):
    plans = (planned(), planned("--no-stand-ins"))

    assert [(plan.job.stand_ins, plan.settings.stand_ins) for plan in plans] == [(True, True), (False, False)]


def test_the_job_has_the_key_of_each_family(planned):
    spellings = {"SD 1.5": "sd15", "Flux.1": "flux", "FLUX": "flux", "flux-2": "flux2", " qwen_image": "qwen-image"}
    lines = "".join(f'"{number}.safetensors" = "{name}"\n' for number, name in enumerate(spellings))

    families = planned(config=f"[test.stand_ins.families]\n{lines}").job.config.stand_ins.families

    assert families == {f"{number}.safetensors": key for number, key in enumerate(spellings.values())}


def test_an_unknown_family_stops_the_command_with_the_known_ones(planned):
    done = planned(config='[test.stand_ins]\nfamilies = { "a.safetensors" = "sd2" }')

    assert (done.code, "unknown family 'sd2'. Choose from: sd15, sdxl" in " ".join(done.err.split())) == (2, True)
