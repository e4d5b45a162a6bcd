"""A search on the real engine, through a history that is made of the real ComfyUI."""

import io
import json
import os
import shutil
from pathlib import Path

import pytest

from comfy_test.executors.docker.engine import engine
from comfy_test.host.images.catalogue import local_images
from comfy_test.host.images.stages import toolkit_stage
from comfy_test.host.images.temporary import TemporaryImages
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.sources import Sources
from tests.e2e.harness import comfy_test, commit_all, write
from tests.e2e.local_sources import docker, git_remote

PACK = """
from comfy.fleeting import NAME

class Named:
    RETURN_TYPES, FUNCTION, CATEGORY = ("STRING",), "run", "tests"
    INPUT_TYPES = classmethod(lambda cls: {"required": {}})
    run = lambda self: (NAME,)

NODE_CLASS_MAPPINGS = {"Named": Named}
"""


@pytest.mark.slow
def test_the_commit_is_found_past_those_that_do_not_install_or_boot(tmp_path):
    plain = Path(os.environ.get("COMFY_TEST_COMFYUI_REPO", ""))
    if not (plain / "main.py").is_file():
        pytest.skip("needs ComfyUI as a plain folder")
    repo = shutil.copytree(plain, tmp_path / "ComfyUI", ignore=shutil.ignore_patterns(".git"))
    main, requirements = ((repo / name).read_text() for name in ("main.py", "requirements.txt"))
    changes = {
        "Offer a name": {"comfy/fleeting.py": "NAME = 'here'\n"},
        "Ask for the impossible": {"requirements.txt": f"{requirements}\nnumpy<0.1\n"},
        "Break the boot": {"requirements.txt": requirements, "main.py": "import comfy.not_written_yet\n"},
        "Mend the boot": {"main.py": main},
        "Rename the name": {"comfy/fleeting.py": "TITLE = 'here'\n"},
        "Write a note": {"NOTE.md": "Nothing.\n"},
    }
    # The last is of the folder's own day, so that the requirements image of the other tests serves them all.
    shas = {
        subject: commit_all(write(repo, files), subject, GIT_COMMITTER_DATE=f"2025-11-{day}T12:00:00Z")
        for day, (subject, files) in enumerate(changes.items(), 25)
    }
    pack = write(tmp_path / "ComfyUI-Named", {"__init__.py": PACK})
    images = set(docker("images", "--all", "--quiet").split())

    with git_remote(repo) as remote:
        flags = ["--good", shas["Offer a name"][:10], "--bad", "latest", "--comfyui-repo", remote, "--json"]
        run = comfy_test("bisect", pack, *flags, "--logs", tmp_path / "logs", env={"COMFY_TEST_CACHE_DIR": tmp_path})

    assert run.exit_code == 0, run.terminal
    found = json.loads(run.stdout)
    steps = {step["subject"]: step for step in found["steps"]}
    assert found["answer"] == {"commit": shas["Rename the name"], "subject": "Rename the name"}
    assert [steps[subject]["verdict"] for subject in changes] == ["good", "skip", "skip", "good", "bad", "bad"]
    assert "requirements can't be installed" in steps["Ask for the impossible"]["detail"]
    assert "comfy.not_written_yet" in steps["Break the boot"]["detail"]
    for step in steps.values():
        results = json.loads(Path(step["dir"], "results.json").read_text())
        assert results["verdict"] == {"good": "passed", "bad": "failed", "skip": "broken"}[step["verdict"]]
        assert results["comfyui_commit"] == (None if step["verdict"] == "skip" else step["commit"])
    logs = "".join(Path(step["dir"], "session.log").read_text() for step in steps.values())
    assert logs.count("Building a temporary requirements image") <= 2  # The impossible one, and one for the rest.
    assert images <= set(docker("images", "--all", "--quiet").split())
    assert not docker("images", "--quiet", "comfy-test/temporary")


@pytest.mark.slow
def test_a_temporary_image_with_the_toolkit_has_nvcc_and_its_parents_programs():
    assert comfy_test("docker", "build", "--no-smoke", "--no-browser").exit_code == 0
    sources = Sources.from_variables()
    images = TemporaryImages(sources, Git(sources))
    try:
        with engine() as client:
            record = local_images(client)[0].record
            stage = toolkit_stage(record.base, "13.0", sources)
            image = images.ensure(client, [stage], record, Journal(io.StringIO()))
        said = docker("run", "--rm", "--entrypoint=", image, "/bin/sh", "-c", "git --version && nvcc --version")
    finally:
        images.remove()

    assert "git version" in said
    assert "release 13.0" in said
