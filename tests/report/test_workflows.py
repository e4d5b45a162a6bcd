"""The action and the workflows: linted, and their shell steps run with the real CLI or a stand-in for it."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from comfy_test.host.features.github_workflow import write_github_workflow

ROOT = Path(__file__).parents[2]
ACTION, MATRIX, GATE = "action.yml", ".github/workflows/test-matrix.yml", ".github/workflows/pr-gate.yml"
INPUTS = {f"INPUT_{name}": "" for name in ("LEVELS", "CONFIG", "BRANCH", "ARGS")}
INPUTS |= {"INPUT_PACK": ".", "INPUT_LANE": "linux-cpu", "INPUT_NATIVE": "false", "GH_TOKEN": ""}


def steps_of(file):
    document = yaml.safe_load((ROOT / file).read_text())
    jobs = [document["runs"]] if file == ACTION else document["jobs"].values()
    return [step for job in jobs for step in job["steps"]]


class Job:
    def __init__(self, folder):
        self.folder, self.pack = folder, folder / "pack"
        for name in ("bin", "pack", "comfy-test"):
            (folder / name).mkdir()
        (self.pack / "__init__.py").touch()
        self.program("comfy-test", f'exec "{sys.executable}" -m comfy_test "$@"')

    def program(self, name, script):
        (self.folder / "bin" / name).write_text(f"#!/bin/bash\n{script}\n")
        (self.folder / "bin" / name).chmod(0o755)

    def step(self, file, name, **variables):
        """Runs a step as the runner would, given the values of its `env`. Returns the process and the outputs."""
        step = next(step for step in steps_of(file) if step.get("name") == name)
        assert set(step.get("env", ())) <= set(variables)
        outputs = self.folder / "outputs"
        outputs.write_text("")
        runner = {
            "PATH": f"{self.folder / 'bin'}:{os.environ['PATH']}",
            "HOME": str(self.folder),
            "DOCKER_HOST": f"unix://{self.folder}/no-engine",
            "COMFY_TEST_INSTALL_VIDEO": "off",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": str(ROOT),
            "GITHUB_OUTPUT": str(outputs),
            "GITHUB_STEP_SUMMARY": str(self.folder / "summary"),
            "RUNNER_TEMP": str(self.folder),
        }
        command = ["bash", "-eo", "pipefail", "-c", step["run"]]
        done = subprocess.run(command, cwd=self.pack, env=runner | variables, capture_output=True, text=True)
        return done, dict(line.split("=", 1) for line in outputs.read_text().splitlines())


@pytest.fixture
def job(tmp_path):
    return Job(tmp_path)


def linter(name):
    found = shutil.which(name) or shutil.which(name, path=ROOT / ".tools/linters/bin")
    if not found:
        pytest.fail(f"{name} is missing. Install it; or install micromamba, and scripts/test will.", pytrace=False)
    return found


def test_actionlint_passes(tmp_path):
    workflows = sorted(str(file.relative_to(ROOT)) for file in ROOT.glob(".github/workflows/*.yml"))
    workflows.append(str(write_github_workflow(tmp_path, "ann/comfy-test@main", replace=False)))
    command = [linter("actionlint"), "-config-file=.github/actionlint.yaml", f"-shellcheck={linter('shellcheck')}"]
    done = subprocess.run([*command, *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout + done.stderr) == (0, "")


def test_shellcheck_passes_on_what_actionlint_does_not_read(tmp_path):
    for number, step in enumerate(steps_of(ACTION)):
        (tmp_path / f"step-{number}").write_text(step.get("run", ""))
    command = [linter("shellcheck"), "--shell=bash", *tmp_path.iterdir(), *ROOT.glob(".github/scripts/*")]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_no_input_is_pasted_into_a_script():
    files = [ACTION, *(file.relative_to(ROOT) for file in ROOT.glob(".github/workflows/*.yml"))]
    assert [step for file in files for step in steps_of(file) if "${{" in step.get("run", "")] == []


@pytest.mark.parametrize(
    ("name", "inputs"),
    [
        ("test-matrix", {"config-file", "timeout-minutes", "platform", "lane", "node_repo", "node_branch"}),
        ("dispatch-test", {"node_repo", "platform", "lane", "branch"}),
        ("pr-gate", {"test-workflow-name"}),
    ],
)
def test_callers_of_version_0_4_find_their_inputs(name, inputs):
    # YAML reads the key `on` as true.
    call = yaml.safe_load((ROOT / f".github/workflows/{name}.yml").read_text())[True]["workflow_call"]
    assert (set(call["inputs"]) & inputs, "NODE_PAT" in call["secrets"]) == (inputs, True)
    assert not any(call["secrets"][name].get("required") for name in set(call["secrets"]) - {"NODE_PAT"})
    assert not any(call["inputs"][name].get("required") for name in set(call["inputs"]) - inputs)


def test_the_action_reads_only_inputs_and_outputs_that_exist():
    text = (ROOT / ACTION).read_text()
    assert set(re.findall(r"inputs\.([\w-]+)", text)) == set(yaml.safe_load(text)["inputs"])
    scripts = {step["id"]: step["run"] for step in steps_of(ACTION) if "id" in step and "run" in step}
    read = set(re.findall(r"steps\.(\w+)\.outputs\.([\w-]+)", text))
    unwritten = {(step, output) for step, output in read if f'echo "{output}=' not in scripts.get(step, "")}
    assert unwritten == {("restore", "cache-hit"), ("restore", "cache-matched-key")}


def test_the_plan_gives_a_matrix_and_warns_of_lanes_that_cannot_run(job):
    (job.pack / "comfy-test.toml").write_text('[test.platforms]\nplatforms = ["linux", "macos", "macos-desktop"]')
    commit = ["git", "-c", "user.name=a", "-c", "user.email=a@b", "commit", "--allow-empty", "-qm", "a"]
    for command in (["git", "init", "-qb", "trunk"], commit):
        subprocess.run(command, cwd=job.pack, check=True)
    given = {"CONFIG": "comfy-test.toml", "BRANCH": "", "REPO": "ann/Pack", "CUDA_RUNNER": ""}
    done, outputs = job.step(MATRIX, "Choose the lanes", LANE="", **given)
    assert json.loads(outputs["lanes"])["matrix"] == {"lane": ["linux-cpu", "macos-cpu"]}
    assert (outputs["name"], outputs["branch"], len(outputs["commit"])) == ("Pack", "trunk", 40)
    assert done.stderr.startswith("::warning title=macos-desktop was not run::")
    assert "<td>macos-desktop</td>" in (job.folder / "summary").read_text()
    done, outputs = job.step(MATRIX, "Choose the lanes", LANE="windows-desktop", **given)
    assert (done.returncode, outputs) == (2, {})


@pytest.mark.parametrize(
    ("lane", "labels"),
    [
        ("linux_gpu", ["self-hosted", "linux", "cuda"]),
        ("windows_portable", ["windows-latest"]),
        ("macos-desktop", ["self-hosted", "macos", "desktop"]),
    ],
)
def test_a_dispatched_lane_gets_a_runner_of_its_system(job, lane, labels):
    done, outputs = job.step(".github/workflows/dispatch-test.yml", "Choose the runner", LANE=lane)
    assert (json.loads(outputs["runner"]), done.stderr) == (labels, "")


@pytest.mark.parametrize(
    ("registry", "token", "host"),
    [("ghcr.io/ann/images", "secret", "ghcr.io"), ("ann", "secret", "docker.io"), ("ghcr.io/ann/images", "", None)],
)
def test_a_private_registry_is_logged_in_to_with_its_token(job, registry, token, host):
    job.program("docker", 'echo "$@"; cat')
    given = {"COMFY_TEST_REGISTRY": registry, "REGISTRY_USER": "ann", "REGISTRY_TOKEN": token}
    done, outputs = job.step(MATRIX, "Log in to the registry", **given)
    said = f"login {host} --username ann --password-stdin\nsecret\n" if host else ""
    assert (done.returncode, done.stdout, outputs.get("host")) == (0, said, host)


def test_a_native_step_runs_the_runners_own_lane(job):
    given = INPUTS | {"INPUT_LANE": "", "INPUT_NATIVE": "true", "INPUT_LEVELS": "syntax", "COMFY_TEST_RUN_URL": ""}
    job.program("comfy-test", "printf '<%s>' \"$@\"; exit 2")
    assert job.step(ACTION, "Test the pack", **given)[0].stdout.startswith("<run><--levels><syntax><--logs>")


def test_a_run_that_breaks_fails_its_step_and_can_be_published(job):
    given = INPUTS | {"INPUT_LANE": "linux,slim", "INPUT_BRANCH": "fix/it", "COMFY_TEST_RUN_URL": "https://ci/1"}
    done, outputs = job.step(ACTION, "Test the pack", **given)
    assert (done.returncode, outputs["verdict"], outputs["lanes"]) == (3, "broken", "linux-cpu_linux-cpu-slim")
    repo = job.folder / "pack.git"
    subprocess.run(["git", "init", "-q", "--bare", repo], check=True)
    job.program("gh", "exit 1")
    done, _ = job.step(
        ACTION, "Publish the results", RESULTS=outputs["results"], GH_TOKEN="", GITHUB_REPOSITORY=str(repo)
    )
    assert (done.returncode, "::notice" in done.stdout) == (0, True)
    published = subprocess.check_output(["git", "show", "gh-pages:fix-it/linux-cpu/results.json"], cwd=repo)
    assert json.loads(published)["run_url"] == "https://ci/1"


def test_args_are_split_as_a_shell_would_and_never_expanded(job):
    job.program("comfy-test", "printf '<%s>' \"$@\"; exit 2")
    args = "--env 'A=b c'\n-W $(id)*"
    done, outputs = job.step(ACTION, "Test the pack", **INPUTS | {"INPUT_ARGS": args}, COMFY_TEST_RUN_URL="")
    assert done.stdout.startswith("<docker><run><--lane><linux-cpu><--env><A=b c><-W><$(id)*><--logs>")
    assert (done.returncode, outputs) == (2, {})


def test_the_cache_key_is_the_tags_and_falls_back_to_the_lower_images(job):
    done, outputs = job.step(ACTION, "Work out the images' tags", **INPUTS)
    assert (done.returncode, outputs) == (0, {}), "with no engine, the run is left to say so"
    job.program("comfy-test", "printf '%s\\n' c/base:b c/torch:t c/requirements:r c/lane:l c/sidecar:s")
    assert job.step(ACTION, "Work out the images' tags", **INPUTS)[1] == {
        "tags": "c/base:b c/torch:t c/requirements:r c/lane:l c/sidecar:s",
        "key": "comfy-test-b-t-r-l-s",
        "same-requirements": "comfy-test-b-t-r",
        "same-torch": "comfy-test-b-t",
    }


@pytest.mark.parametrize(("code", "outputs"), [(0, {"done": "true"}), (1, {})])
def test_only_a_whole_export_is_cached_and_neither_fails_the_job(job, code, outputs):
    job.program("docker", f"echo $#; exit {code}")
    done, written = job.step(ACTION, "Export the images", TAGS="a:1 b:2")
    assert (done.returncode, done.stdout[0], written) == (0, "5", outputs)


@pytest.mark.parametrize(
    ("event", "conclusion", "code"), [("push", "success", 0), ("push", "failure", 1), ("pull_request", "success", 1)]
)
def test_the_gate_waits_for_a_run_that_publishes(job, event, conclusion, code):
    for name, status, ending in (("now", "in_progress", ""), ("later", "completed", conclusion)):
        (job.pack / name).write_text(json.dumps([{"event": event, "status": status, "conclusion": ending, "url": "u"}]))
    job.program("gh", "cat now")
    job.program("sleep", "mv later now")
    given = {"WORKFLOW": "Tests", "GH_REPO": "ann/pack", "GH_TOKEN": "", "COMMIT": "abc"}
    done, _ = job.step(GATE, "Wait for the tests of the head commit", **given)
    assert (done.returncode, done.stdout.startswith("::error")) == (code, bool(code))
