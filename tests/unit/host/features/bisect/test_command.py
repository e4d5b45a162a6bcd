"""What is decided before any lane runs."""

import json

import pytest

from comfy_test.host.features.bisect.trials import subject_of
from comfy_test.host.io.git import Git
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.kept import locked
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from tests.unit.host.features.bisect.histories import line, repository
from tests.unit.host.samples import commit, editor, write

ENDS = ("--good", "c0", "--bad", "main")


@pytest.mark.parametrize(
    "matrix", [("--python", "3.12,3.13"), ("--lane", "linux-cpu,linux-cpu-slim"), ("--install-as", "git,registry")]
)
def test_a_matrix_is_refused(cli, pack, matrix):
    done = cli("bisect", pack, *ENDS, *matrix)

    assert (done.code, done.out) == (2, "")
    assert "a matrix of 2" in done.err


def test_a_plain_folder_is_refused(cli, pack, tmp_path):
    done = cli("bisect", pack, *ENDS, "--comfyui-repo", write(tmp_path / "ComfyUI", {"main.py": ""}))

    assert (done.code, done.out) == (2, "")
    assert "is a plain folder" in done.err


def test_with_no_engine_the_search_is_broken_and_leaves_a_lane_folder(cli, pack, tmp_path):
    repo = repository(tmp_path / "ComfyUI", line(4))
    done = cli("bisect", pack, *ENDS, "--comfyui-repo", repo, "--logs", "logs", "--json")
    document = json.loads(done.out)
    [step] = document["steps"]

    assert (done.code, document["outcome"], document["answer"]) == (3, "broken", None)
    assert "No Docker engine answers" in done.err
    assert json.loads((tmp_path / step["dir"] / "results.json").read_text())["verdict"] == "broken"


@pytest.mark.parametrize("config", [None, "comfy-test.toml", "../settings/other.toml"])
def test_what_is_saved_during_a_search_does_not_reach_it(pack, tmp_path, config):
    def planned():
        settings = read_config(subject.pack.root, subject.pack.source.files, subject.request.config)
        [plan] = plan_run(subject.request, subject.pack, settings, Git(subject.request.sources))
        return locked(subject.pack), plan.job.config.strict, [workflow.graph for workflow in plan.job.workflows]

    commit(pack, {".gitignore": "*.toml\n"})
    file = (pack / (config or "comfy-test.toml")).resolve()
    write(file.parent, {file.name: "[test]\nstrict = true\n", "workflows/own.json": editor("Sharpen")})
    subject = subject_of(Request(pack=str(pack), config=config and file), write(tmp_path / "scratch", {}))
    before = planned()
    write(pack, {"__init__.py": "raise SystemExit"})
    write(file.parent, {file.name: "[test]\n", "workflows/own.json": editor("Blur")})

    assert planned() == before
    assert before[1] is True
    assert "Sharpen" in str(before[2])
