"""The small models that a pack ships, from the config to the job."""

import hashlib
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import pytest

from comfy_test.host.launchers.native import launcher, workspace
from comfy_test.host.models.folders import index_models
from tests.unit.host.features.sweep.scripted import ScriptedSite
from tests.unit.host.samples import write

POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'0' * 64}\nsize 12345\n"


@pytest.fixture
def run(cli, pack, tmp_path, monkeypatch):
    """Runs the pack with one entry of [test.models], and gives the models and files that its lane would get."""
    write(pack, {"tests/tiny.pt": "weights", "tests/lfs.pt": POINTER, "hidden.pt": "", ".gitignore": "hidden.pt\n"})
    (pack / "out.pt").symlink_to(write(tmp_path / "elsewhere", {"real.pt": ""}) / "real.pt")
    (pack / "in.pt").symlink_to("tests/tiny.pt")
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")
    lane = SimpleNamespace()

    class Launcher(ScriptedSite):
        def run(self, attempt):
            job = attempt.job(None, attempt.with_declared_models(index_models(attempt.resolver.request.models)), None)
            lane.models = {model.path: model.file for model in job.models}
            lane.files, lane.downloads = [f"/inbox/{each.name}" for each in attempt.inbox(job)], attempt.plan.models

    monkeypatch.setattr("comfy_test.host.launchers.docker.launcher.DockerLauncher", Launcher())

    def run(entry, *flags):
        write(pack, {"comfy-test.toml": f'[test.models."unet/depth.pt"]\n{entry}\n'})
        lane.done = cli("docker", "run", pack, *flags)
        return lane

    return run


@pytest.mark.parametrize(
    "entry",
    [
        'path = "tests/tiny.pt"',
        "path = ' .\\tests\\tiny.pt'",
        'path = "in.pt"',
        f'path = "tests/tiny.pt"\nsha256 = "{hashlib.sha256(b"weights").hexdigest().upper()}"',
    ],
)
def test_the_lane_links_the_file_that_it_gets_with_the_pack(run, entry):
    lane = run(entry)

    assert (list(lane.models), lane.downloads) == (["unet/depth.pt"], ())
    assert lane.models["unet/depth.pt"] in lane.files


def test_the_users_model_wins_under_either_name_of_its_folder(run, tmp_path):
    lane = run('path = "tests/tiny.pt"', "--models", write(tmp_path / "mine", {"diffusion_models/depth.pt": ""}))

    assert lane.models == {"diffusion_models/depth.pt": "/models/0/diffusion_models/depth.pt"}


def test_a_native_lane_gets_the_paths_of_this_machine(cli, pack, tmp_path, monkeypatch):
    write(pack, {"tiny.pt": "", "comfy-test.toml": '[test.models."unet/depth.pt"]\npath = "tiny.pt"\n'})
    mine, sent = write(tmp_path / "mine", {"vae/own.pt": ""}), {}

    def run_with_no_environment(self, attempt, place):
        place.run(self._job(attempt, None), Path(sys.executable))

    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")
    monkeypatch.setattr(launcher.NativeLauncher, "_run_fresh", run_with_no_environment)
    monkeypatch.setattr(workspace, "installed_browser", lambda: "chromium")
    monkeypatch.setattr(workspace, "started", lambda *_: nullcontext())
    monkeypatch.setattr(workspace, "run_job", lambda _, __, inbox, *___: sent.update({m.name: m for m in inbox}))
    cli("run", pack, "--models", mine)

    job = json.loads(sent["job.json"].content)
    assert [Path(model["file"]) for model in job["models"]] == [
        mine / "vae/own.pt",
        Path(job["places"]["packs"], pack.name, "tiny.pt"),
    ]
    assert job["places"]["packs"] != "/inbox/packs"


@pytest.mark.parametrize(
    ("entry", "says"),
    [
        ('path = "tests/tiny.pth"', "Did you mean 'tests/tiny.pt'?"),
        ('path = "tests/\\u0000"', "Unknown file"),
        ('path = "../elsewhere/real.pt"', "outside the pack"),
        ('path = "/elsewhere/real.pt"', "outside the pack"),
        ("path = 'C:\\real.pt'", "outside the pack"),
        ('path = "out.pt"', "out of the pack"),
        ('path = "tests"', "a folder"),
        ('path = "hidden.pt"', "git ignores it"),
        ('path = "tests/lfs.pt"', "Git LFS pointer"),
        (f'path = "tests/tiny.pt"\nsha256 = "{"0" * 64}"', "not the declared"),
        ('path = "tests/tiny.pt"\nurl = "https://example.invalid/a"', "takes either"),
        ('url = "https://example.invalid/a"', "lacks the key 'sha256'"),
    ],
)
def test_a_file_that_a_lane_cannot_use_stops_the_command(run, entry, says):
    done = run(entry).done

    assert (done.code, says in " ".join(done.err.split())) == (2, True)
