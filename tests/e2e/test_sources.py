"""The default way to an image: a base image from a registry, torch from a torch index, ComfyUI from a git remote.

The quick test builds a miniature torch and ComfyUI, since it is the fetching that it is about. The slow one builds the
real ones.
"""

import io
import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from types import SimpleNamespace

import pytest
import zstandard

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.debian import debian_image
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.data import pins
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import EXAMPLE, comfy_test, commit_all, copy_of, docker_run, git, wheel, write
from tests.e2e.local_sources import (
    docker,
    free_port,
    git_remote,
    images_removed_afterwards,
    index,
    our_images,
    registry,
)

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not shutil.which("docker-registry"), reason="needs Debian's docker-registry"),
]

TINY_TORCH = {
    "torch": ("2.10.0", '__version__ = "2.10.0+cpu"\ntensor = list\nones = range\nfrom . import version\n'),
    "torchvision": ("0.25.0", "__version__ = 0\nclass ops:\n    nms = lambda boxes, *_: boxes[:1]\n"),
    "torchaudio": ("2.10.0", "__version__ = 0\nclass functional:\n    resample = lambda wave, *_: wave[::2]\n"),
}
TINY_COMFYUI = """
import http.server, pathlib, tempfile
folder = pathlib.Path(tempfile.mkdtemp())
for route in ("system_stats", "object_info", "extensions"):
    (folder / route).write_text("{}")
handler = lambda *request: http.server.SimpleHTTPRequestHandler(*request, directory=folder)
http.server.HTTPServer(("127.0.0.1", 8188), handler).serve_forever()
"""
LONG_AGO = {"GIT_COMMITTER_DATE": "2023-06-01T12:00:00Z"}


@pytest.fixture(scope="module")
def base_image(tmp_path_factory):
    """The Debian that the other tests stand on, in a registry and not under that name on the engine."""
    folder = tmp_path_factory.mktemp("registry")
    with engine() as client:
        debian = debian_image(client, pins().python, Sources.from_variables(), Journal(io.StringIO()))
    with registry(folder) as address:
        name = f"{address}/python:slim"
        docker("tag", debian, name)
        docker("push", name)
        docker("rmi", "--no-prune", name)
        with images_removed_afterwards():
            yield name
        subprocess.run(["docker", "rmi", "--no-prune", name], check=False, capture_output=True)


def settings(folder, base_image, torch_index, remote, **more):
    sources = {"BASE_IMAGE": base_image, "TORCH_INDEX": torch_index, "COMFYUI_REPO": remote, "CACHE_DIR": folder}
    return {f"COMFY_TEST_{name}": value for name, value in {"TORCH_VERSION": None, **sources, **more}.items()}


@pytest.fixture(scope="module")
def mirrors(tmp_path_factory, base_image):
    folder = tmp_path_factory.mktemp("sources")
    for name, (version, code) in TINY_TORCH.items():
        wheel(
            folder / "whl/cpu" / name,
            name,
            f"{version}+cpu",
            {f"{name}/__init__.py": code, f"{name}/version.py": "cuda = None"},
        )
    files = {
        "main.py": TINY_COMFYUI,
        "requirements.txt": "torch\nwebcolors\n",
        "custom_nodes/example_node.py.example": "",
    }
    commit = commit_all(write(folder / "ComfyUI", files), **LONG_AGO)
    pack = write(copy_of("emoji-in-source", folder), {"requirements.txt": "idna\n"})
    with index(folder) as url, ExitStack() as remote_is_up:
        remote = remote_is_up.enter_context(git_remote(folder / "ComfyUI"))
        env = settings(folder / "cache", base_image, f"{url}/whl/cpu", remote)

        def run(*flags, **changed):
            more = {f"COMFY_TEST_{name}": value for name, value in changed.items()}
            return docker_run(pack, folder / "logs", "--levels", "install", *flags, env=env | more)

        def rerun(stored):
            """With no source set, so that they come from the lock."""
            unset = dict.fromkeys(env) | {"COMFY_TEST_CACHE_DIR": folder / "cache"}
            return comfy_test("rerun", stored.folder, "--json", "--logs", folder / "logs", env=unset)

        def images(*arguments):
            return comfy_test("docker", *arguments, "--no-browser", env=env)

        yield SimpleNamespace(
            run=run,
            rerun=rerun,
            images=images,
            first=run(),
            commit=commit,
            comfyui=folder / "ComfyUI",
            url=url,
            cut_off=remote_is_up.close,
        )


def test_an_image_is_built_from_a_registry_a_torch_index_and_a_git_remote(mirrors):
    run, provenance = mirrors.first, mirrors.first.results["provenance"]

    assert run.exit_code == 0, run.terminal
    assert provenance["torch_triple"] == {name: f"{version}+cpu" for name, (version, _) in TINY_TORCH.items()}
    assert (run.results["comfyui_commit"], provenance["comfyui_date"]) == (mirrors.commit, "2023-06-01")
    assert "Pulling the base image" in run.terminal
    assert re.search(r"They take about [\d.]+ GB; the engine has \d+ GB free", run.terminal)


def test_comfyuis_requirements_are_of_its_day_and_the_packs_are_of_today(mirrors):
    packages = mirrors.first.results["provenance"]["packages"]

    assert packages["webcolors"] == "1.13"
    assert tuple(map(int, packages["idna"].split(".")[:2])) >= (3, 10)  # 3.4 was the newest in June 2023.


def test_an_unreachable_source_is_broken_and_names_its_setting(mirrors):
    closed = free_port()
    for setting, value in {
        "BASE_IMAGE": f"127.0.0.1:{closed}/python:slim",
        "TORCH_INDEX": f"http://127.0.0.1:{closed}/whl/cpu",
        "COMFYUI_REPO": f"git://127.0.0.1:{closed}/ComfyUI",
        "REGISTRY": f"127.0.0.1:{closed}",
    }.items():
        run = mirrors.run(**{setting: value})

        assert (run.exit_code, run.results["verdict"]) == (3, "broken"), run.terminal
        assert f"COMFY_TEST_{setting}" in run.results["reason"]
        assert json.loads((run.folder / "results.json").read_text())["success"] is False


def test_the_printed_tags_are_those_that_the_run_built(mirrors):
    tags = mirrors.run("--print-images").stdout.split()

    # The action's fallback keys count on this order.
    assert [re.split("[/:]", tag)[1] for tag in tags] == ["base", "torch", "requirements", "lane"]
    assert tags[-1] == mirrors.first.results["provenance"]["image"] and set(tags) <= our_images()
    assert mirrors.run("--print-stable-images").stdout.split() == tags[:2]


def test_an_image_says_what_is_inside(mirrors):
    lane = mirrors.first.results["provenance"]["image"]
    labels = json.loads(docker("inspect", "--format={{json .Config.Labels}}", lane))
    [row] = [row for row in json.loads(comfy_test("docker", "list", "--json").stdout)["images"] if row["name"] == lane]

    assert labels["org.opencontainers.image.revision"] == mirrors.commit
    assert all(labels[f"org.opencontainers.image.{key}"] for key in ("source", "version", "created"))
    assert row["contents"] == f"torch 2.10.0 cpu, ComfyUI {mirrors.commit[:8]} of 2023-06-01"
    assert 0 < row["own_size"] < row["size"]


def test_an_image_goes_through_a_registry_and_runs_by_digest(mirrors, base_image):
    registry_flags = ["--registry", f"{base_image.partition('/')[0]}/team"]
    image = mirrors.first.results["provenance"]["image_id"]
    absent = mirrors.images("pull", *registry_flags)
    pushed = mirrors.images("push", *registry_flags)
    assert pushed.exit_code == 0, pushed.terminal
    digest = pushed.stdout.split()[-1]

    docker("rmi", "--force", image)
    known = mirrors.run(*registry_flags)
    docker("rmi", "--force", image)
    pulled = mirrors.rerun(known)

    assert (absent.exit_code, pushed.exit_code, known.exit_code) == (3, 0, 0), pushed.terminal + known.terminal
    assert "has no lane image" in absent.terminal and "Building" not in known.terminal
    assert [known.results["provenance"][key] for key in ("image_id", "image_digest")] == [image, digest]
    assert (pulled.exit_code, pulled.results["replay"]["not_reproduced"]) == (0, []), pulled.terminal
    assert f"Pulling {digest}" in pulled.terminal
    assert mirrors.images("pull", *registry_flags).stdout.split() == [digest]


def test_a_saved_image_is_used_once_it_is_loaded(mirrors, tmp_path):
    saved = mirrors.images("build", "--force", "--artifact-path", tmp_path)
    tag, archive = saved.stdout.splitlines()
    image = docker("inspect", "--format={{.Id}}", tag)
    docker("rmi", "--force", image)

    with zstandard.open(archive) as packed:
        subprocess.run(["docker", "load"], input=packed.read(), check=True)
    run = mirrors.run()

    assert (run.exit_code, run.results["provenance"]["image_id"]) == (0, image), run.terminal
    docker("rmi", "--force", image)


def test_four_runs_at_once_build_the_image_that_they_need_once(mirrors):
    subprocess.run(["docker", "rmi", "--force", mirrors.first.results["provenance"]["image"]], check=False)

    with ThreadPoolExecutor(4) as pool:
        runs = list(pool.map(lambda _: mirrors.run(), range(4)))

    assert [run.exit_code for run in runs] == [0] * 4, [run.terminal for run in runs]
    assert sum(run.terminal.count("Building the lane image") for run in runs) == 1
    assert len({run.results["provenance"]["image_id"] for run in runs}) == 1
    assert len({run.folder for run in runs}) == 4


def test_a_replay_builds_its_image_again_if_it_is_gone(mirrors):
    subprocess.run(["docker", "rmi", "--force", mirrors.first.results["provenance"]["image_id"]], check=False)

    rebuilt = mirrors.rerun(mirrors.first)

    assert (rebuilt.exit_code, rebuilt.results["comfyui_commit"]) == (0, mirrors.commit), rebuilt.terminal
    assert [gap[:27] for gap in rebuilt.results["replay"]["not_reproduced"]] == ["The lane image is a rebuild"]


def test_a_replay_restores_packages_that_a_rebuilt_image_has_in_other_versions(mirrors, tmp_path):
    stored = shutil.copytree(mirrors.first.folder, tmp_path / "stored")
    lock = json.loads((stored / "lock.json").read_text())
    lock["image_packages"]["webcolors"] = lock["packages"]["webcolors"]["version"] = "1.12"
    lock["packages"]["idna"]["version"] = "0.0.404"
    (stored / "lock.json").write_text(json.dumps(lock))

    again = mirrors.rerun(SimpleNamespace(folder=stored))

    assert (again.exit_code, again.results["provenance"]["packages"]["webcolors"]) == (0, "1.12"), again.terminal
    assert re.fullmatch(
        r"Packages differ: idna is [\d.]+ \(was 0.0.404\).", again.results["replay"]["not_reproduced"][-1]
    )


def test_when_latest_cannot_be_checked_only_a_young_local_image_stands_in(mirrors):
    commit = commit_all(write(mirrors.comfyui, {"new.py": ""}))
    young = mirrors.run("--refresh")
    mirrors.cut_off()
    run = mirrors.run("--refresh")

    assert run.exit_code == 0, run.terminal
    assert run.results["provenance"]["image"] == young.results["provenance"]["image"]
    run.finding("source-notice", "note", "can't be checked", commit[:8])
    assert json.loads((run.folder / "lock.json").read_text())["comfyui"]["stand_in"]
    docker("rmi", "--force", young.results["provenance"]["image"])
    assert "too old to use instead (2023-06-01)" in mirrors.run("--refresh").terminal


def relabelled(source, folder):
    """The same wheel as a `+cpu` release."""
    name, version, *tags = source.name.split("-")
    folder.mkdir(parents=True)
    old, new = f"{name}-{version}.", f"{name}-{version}+cpu."
    target = folder / "-".join([name, f"{version}+cpu", *tags])
    with zipfile.ZipFile(source) as theirs, zipfile.ZipFile(target, "w") as ours:
        for member in theirs.infolist():
            content = theirs.read(member)
            if member.filename.endswith("dist-info/METADATA"):
                content = content.replace(f"\nVersion: {version}\n".encode(), f"\nVersion: {version}+cpu\n".encode())
            elif member.filename.endswith("dist-info/RECORD"):
                content = content.replace(old.encode(), new.encode())
            member.filename, member.compress_type = member.filename.replace(old, new), zipfile.ZIP_STORED
            ours.writestr(member, content)


def test_the_real_torch_and_comfyui_by_the_same_way(tmp_path, base_image):
    plain = os.environ.get("COMFY_TEST_COMFYUI_REPO", "")
    if not Path(plain, "main.py").is_file():
        pytest.skip("the other tests have taken the default sources themselves")
    commit = commit_all(shutil.copytree(plain, tmp_path / "ComfyUI"), GIT_COMMITTER_DATE="2025-11-30T12:00:00Z")
    git(tmp_path / "ComfyUI", "tag", "v0.3.75")
    triple = ["torch==2.11.0", "torchvision==0.26.0", "torchaudio==2.11.0"]
    pip = [sys.executable, "-m", "pip", "download", "--quiet", "--no-deps", "--python-version=3.13"]
    subprocess.run([*pip, "--dest", tmp_path / "downloads", *triple], check=True)
    for file in (tmp_path / "downloads").iterdir():
        relabelled(file, tmp_path / "whl/cpu" / file.name.partition("-")[0])

    with index(tmp_path) as url, git_remote(tmp_path / "ComfyUI") as remote:
        env = settings(tmp_path / "cache", base_image, f"{url}/whl/cpu", remote, TORCH_VERSION="2.11.0")
        run = docker_run(EXAMPLE, tmp_path / "logs", "--comfyui-version", "v0.3.75", env=env)

    assert run.exit_code == 0, run.terminal
    assert (run.results["provenance"]["torch_version"], run.results["comfyui_commit"]) == ("2.11.0+cpu", commit)
    assert run.results["summary"]["passed"] == 3
