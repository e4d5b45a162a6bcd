"""It was green yesterday: a dependency has a breaking release, and the green run is replayed from what it stored."""

import json
import shutil
import signal
import subprocess
from types import SimpleNamespace

import pytest
import requests

from tests.e2e.harness import COMMAND, comfy_test, commit_all, copy_of, docker_run, wheel, write
from tests.e2e.local_sources import docker, index

QUICK = ("--levels", "execution_light")
RELEASES = {"1.0": "def mix(value):\n    return value\n", "2.0": "def blend(value):\n    return value\n"}


def release(folder, version):
    wheel(folder / "simple/tincture", "tincture", version, {"tincture.py": RELEASES[version]})


def rerun(source, logs, *flags):
    return comfy_test("rerun", source, "--json", "--logs", logs, *flags)


def lock_of(run):
    return json.loads((run.folder / "lock.json").read_text())


@pytest.fixture(scope="module")
def story(tmp_path_factory):
    folder = tmp_path_factory.mktemp("replay")
    pack, logs = copy_of("moving-dependency", folder), folder / "logs"
    release(folder, "1.0")
    with index(folder) as url:
        commit_all(pack)
        write(pack, {"comfy-test.toml": f'[test]\nextra_pip_indices = ["{url}/simple"]\n'})  # Uncommitted.
        green = docker_run(pack, logs, *QUICK, "--seed", "7")
        release(folder, "2.0")
        red = docker_run(pack, logs, *QUICK, "--seed", "7")
        fix = pack.rename(folder / "fix")
        yield SimpleNamespace(green=green, red=red, fix=fix, logs=logs, folder=folder)


def test_a_breaking_release_fails_a_new_run_and_diff_puts_it_first(story):
    assert (story.green.exit_code, story.red.exit_code) == (0, 1), story.green.terminal
    compared = comfy_test("diff", story.green.folder, story.red.folder, "--json")

    first = json.loads(compared.stdout)["causes"][0]
    assert (first["name"], first["before"], first["after"]) == ("tincture", "1.0", "2.0")


def test_the_lock_holds_what_decided_the_run(story):
    lock = lock_of(story.green)

    assert lock["packages"]["tincture"] == {"version": "1.0", "source": "package-index", "direct": None}
    assert lock["images"]["lane"]["id"] == story.green.results["provenance"]["image_id"]
    assert (lock["pack"]["dirty"], lock["pack"]["commit"]) == (True, story.green.results["commit_hash"])
    assert (lock["settings"]["seed"], lock["seeds"]) == (7, {"moving-dependency": {"1.seed": 5}})
    assert lock["comfyui"]["frontend_version"] == lock["packages"]["comfyui-frontend-package"]["version"]


def test_the_green_run_is_green_again_from_a_zip_with_the_pack_gone(story):
    archive = shutil.make_archive(story.folder / "results-linux-cpu", "zip", story.green.folder)
    again = rerun(archive, story.logs)

    assert (again.exit_code, again.results["replay"]["not_reproduced"]) == (0, []), again.terminal
    assert len(lock_of(again)["outputs"]["moving-dependency"]) == 2
    assert lock_of(again)["outputs"] == lock_of(story.green)["outputs"]


@pytest.mark.slow
def test_a_fix_is_tried_in_the_same_world_and_may_move_a_pin(story):
    source = (story.fix / "__init__.py").read_text()
    write(story.fix, {"__init__.py": source.replace("mix", "blend"), "requirements.txt": "tincture>=2\n"})
    tried = rerun(story.green.folder / "lock.json", story.logs, "--pack", story.fix)

    assert tried.exit_code == 0, tried.terminal
    assert tried.results["replay"]["not_reproduced"] == ["Packages differ: tincture is 2.0 (was 1.0)."]
    assert tried.terminal.index("NOT REPRODUCED") < tried.terminal.index("RESULTS")
    assert "tincture is 2.0" in (tried.folder / "index.html").read_text().partition("<main")[2][:1000]


def test_a_shell_has_that_runs_environment(story):
    script = "pip list --format=freeze; ls custom_nodes; exit 7"
    shell = comfy_test("docker", "shell", story.green.folder, "--", "bash", "-c", script)

    assert shell.exit_code == 7, shell.terminal
    assert {"tincture==1.0", "moving-dependency"} <= set(shell.stdout.split())


@pytest.mark.slow
def test_up_serves_the_pack_on_loopback_until_ctrl_c(tmp_path):
    command = [*COMMAND, "docker", "up", copy_of("slow-node", tmp_path), "--port", "0"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            address = process.stdout.readline().strip()
            nodes = requests.get(f"{address}/object_info/Slow", timeout=30).json()
            mine = f"--filter=publish={address.rpartition(':')[2]}"
            ports = docker("ps", mine, "--format={{.Ports}}")
        finally:
            process.send_signal(signal.SIGINT)

    assert (list(nodes), ports) == (["Slow"], f"{address.removeprefix('http://')}->8188/tcp")
    assert (process.returncode, docker("ps", "--quiet", mine)) == (130, "")


@pytest.mark.slow
def test_another_seed_gives_other_outputs(story):
    pack = shutil.copytree(story.green.folder / ".source/packs/moving-dependency", story.folder / "pinned")
    run = docker_run(write(pack, {"requirements.txt": "tincture<2\n"}), story.logs, *QUICK, "--seed", "8")

    first, other = (set(lock_of(each)["outputs"]["moving-dependency"].values()) for each in (story.green, run))
    assert (len(other), first & other) == (2, set())


@pytest.mark.slow
def test_the_green_run_is_green_again_after_its_image_is_deleted(story):
    docker("rmi", "--force", story.green.results["provenance"]["image"])
    for variant in docker("images", "--quiet", "comfy-test/system").split():  # They stand on it, and keep it.
        docker("rmi", variant)
    again = rerun(story.green.folder, story.logs)

    assert (again.exit_code, "Building the lane image" in again.terminal) == (0, True), again.terminal
    assert lock_of(again)["outputs"] == lock_of(story.green)["outputs"]
    assert [gap[:27] for gap in again.results["replay"]["not_reproduced"]] == ["The lane image is a rebuild"]


@pytest.mark.slow
def test_a_pin_from_the_packs_own_find_links_holds(tmp_path):
    pack = write(tmp_path / "pack", {"__init__.py": "", "requirements.txt": "--find-links wheels\ntiny-made-up\n"})
    wheel(pack / "wheels", "tiny-made-up", "1.0", {"tiny.py": ""})
    first = docker_run(pack, tmp_path / "logs", "--fresh", "--levels", "install")
    wheel(pack / "wheels", "tiny-made-up", "2.0", {"tiny.py": ""})

    again = rerun(first.folder, tmp_path / "logs", "--pack", pack)

    assert again.results["provenance"]["packages"]["tiny-made-up"] == "1.0", again.terminal


@pytest.mark.slow
def test_levels_that_only_read_the_source_need_no_torch_and_no_comfyui(tmp_path):
    pack = write(tmp_path / "pack", {"__init__.py": "return 1\n"})
    flags = ("--levels", "syntax,coverage,warnings,hazards", "--comfyui-repo", tmp_path / "absent")

    run = docker_run(pack, tmp_path / "logs", *flags)
    again = rerun(run.folder, tmp_path / "logs")

    run.finding("syntax-error", "error")
    assert (run.results["provenance"]["image"].partition(":")[0], run.results["reason"]) == ("comfy-test/static", None)
    assert (again.exit_code, again.results["replay"]["not_reproduced"]) == (1, []), again.terminal
