"""The action's shell steps as a job runs them: in the pack's checkout, which has a login of its own for GitHub."""

import os
import shutil
import subprocess

import pytest

from comfy_test.host.settings.sources import cache_folder
from tests.e2e.github import github, leave_credentials, login
from tests.e2e.harness import EXAMPLE, commit_all, git, write
from tests.e2e.local_sources import images_removed_afterwards
from tests.report.test_workflows import ACTION, INPUTS, Job

OF_THE_MACHINE = ("COMFY_TEST_", "SSL_CERT_", "DOCKER_", "UV_")
SOURCES = {name: value for name, value in os.environ.items() if name.startswith(OF_THE_MACHINE)}
GIVEN = {"DOCKER_HOST": "", **SOURCES, **INPUTS, "GH_TOKEN": "of-the-job", "COMFY_TEST_RUN_URL": ""}
GIVEN |= {"COMFY_TEST_COMFYUI_REPO": "", "COMFY_TEST_COMFYUI_DATE": ""}
ONE_LOGIN = {(f"Basic {login('of-the-job')}",)}


@pytest.fixture(params=[5, 6], ids=["checkout-v5", "checkout-v6"])
def job(request, tmp_path):
    job = Job(tmp_path)
    job.program("gh", "exit 0")
    shutil.copytree(EXAMPLE, job.pack, dirs_exist_ok=True)
    commit_all(job.pack)
    job.comfyui, job.remote = tmp_path / "github/Comfy-Org/ComfyUI", tmp_path / "github/ann/pack.git"
    git(tmp_path, "clone", "--quiet", "--bare", job.pack, job.remote)
    git(job.pack, "remote", "add", "origin", "https://github.com/ann/pack")
    leave_credentials(job.pack, request.param, tmp_path)
    with github(tmp_path / "github", tmp_path) as job.logins:
        yield job


def publish(job, results):
    done, _ = job.step(ACTION, "Publish the results", RESULTS=results, GITHUB_REPOSITORY="ann/pack", **GIVEN)
    assert done.returncode == 0, done.stderr
    return git(job.remote, "ls-tree", "-r", "--name-only", "gh-pages")


def test_the_server_refuses_a_header_that_is_only_added_to_the_checkouts(job):
    added = "http.https://github.com/.extraheader=Authorization: Basic e30="
    with pytest.raises(subprocess.CalledProcessError) as refused:
        git(job.pack, "-c", added, "ls-remote", "origin", HOME=str(job.folder))

    assert ("error: 400" in refused.value.stderr, len(job.logins[0])) == (True, 2)


def test_comfyui_is_fetched_and_results_are_published_with_one_login(job):
    commit = commit_all(write(job.comfyui, {"main.py": "", "requirements.txt": ""}))
    done, outputs = job.step(ACTION, "Work out the images' tags", **GIVEN)

    assert "comfy-test/torch:" in outputs.get("tags", ""), done.stderr
    assert commit in "".join(file.read_text() for file in job.folder.glob(".cache/comfy-test/**/*.json"))
    _, broken = job.step(ACTION, "Test the pack", **INPUTS, COMFY_TEST_RUN_URL="")
    assert "linux-cpu/results.json" in publish(job, broken["results"])
    assert set(map(tuple, job.logins)) == ONE_LOGIN


@pytest.mark.slow
def test_the_example_passes_from_the_install_step_to_the_published_site(job):
    if not (comfyui := next(cache_folder().glob("ComfyUI-*"), None)):
        pytest.skip("needs the copy of ComfyUI that scripts/setup.sh fetches where GitHub is unreachable")
    day = dict.fromkeys(("GIT_COMMITTER_DATE", "GIT_AUTHOR_DATE"), "2025-11-30T12:00:00Z")
    commit_all(shutil.copytree(comfyui, job.comfyui), **day)
    done, _ = job.step(ACTION, "Install comfy-test", RUNNER_OS="Linux", GITHUB_PATH=job.folder / "path", **GIVEN)
    assert done.returncode == 0, done.stderr
    job.program("comfy-test", f'exec "{(job.folder / "path").read_text().strip()}/comfy-test" "$@"')

    with images_removed_afterwards():
        done, outputs = job.step(ACTION, "Test the pack", **GIVEN)

    assert (done.returncode, outputs.get("verdict")) == (0, "passed"), done.stdout + done.stderr
    assert "linux-cpu/results.json" in publish(job, outputs["results"])
    assert set(map(tuple, job.logins)) == ONE_LOGIN
