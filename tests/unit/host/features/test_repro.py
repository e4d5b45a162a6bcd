import json

import pytest
from PIL import Image, PngImagePlugin

from comfy_test.errors import ConfigError
from comfy_test.host.features.repro.outcome import outcome_of
from comfy_test.host.features.repro.report import read_report
from comfy_test.host.features.repro.resolver import pinned_packages, request_for
from comfy_test.host.output.results import results_of
from comfy_test.host.request import Request
from comfy_test.model import event as ev
from comfy_test.model.finding import finding

GRAPH = {"1": {"class_type": "Blur", "inputs": {"text": "Lufi 👨‍🎨 ✅"}}}
FREEZE = """numpy==1.26.4
Typing_Extensions==4.12.2
torch==2.9.1+cu128
--extra-index-url https://example.invalid/simple
helper @ git+https://example.invalid/helper.git
"""
ERROR_REPORT = f"""# ComfyUI Error Report
## Error Details
- **Node Type:** Blur|tools
- **Exception Type:** torch.OutOfMemoryError
- **Exception Message:** tried 3 GiB
## System Information
- **ComfyUI Version:** 0.3.60
- **Arguments:** ComfyUI\\main.py --fp16-vae --lowvram --extra-model-paths-config /etc/paths.yaml
- **OS:** nt
- **Python Version:** 3.12.10 (tags/v3.12.10:0cc8128) [MSC v.1943 64 bit (AMD64)]
- **PyTorch Version:** 2.6.0+cu126
## Devices
- **Name:** cuda:0 NVIDIA GeForce RTX 3060 : cudaMallocAsync
## Attached Workflow
```
{json.dumps(GRAPH, ensure_ascii=False)}
```
"""


def file_of(folder, name, content):
    (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder / name


@pytest.fixture
def workflow(tmp_path):
    return file_of(tmp_path, "my bug.json", json.dumps(GRAPH, ensure_ascii=False))


@pytest.mark.parametrize(
    "saved",
    [
        lambda text: text.replace("\n", "\r\n").encode("utf-16"),
        lambda text: text.encode("utf-8-sig"),
        lambda text: f"here you go:\n```text\n{text}```\nthanks",
        lambda text: "".join(f"> - `{line}`<br>\n" for line in text.replace("_", "\\_").splitlines()),
        lambda text: "Package  Version\n-------  -----\n" + text.replace("==", "   "),
    ],
    ids=["powershell", "bom", "fenced", "quoted", "pip-list"],
)
def test_a_freeze_is_read_as_users_send_it_and_chooses_no_source(workflow, tmp_path, saved):
    report = read_report(workflow, [file_of(tmp_path, "freeze.txt", saved(FREEZE))])

    assert report.workflow.graph == GRAPH
    assert pinned_packages(report) == {"numpy": "1.26.4", "typing-extensions": "4.12.2"}
    assert (report.facts, report.from_elsewhere) == ({"torch": "2.9.1"}, ["helper"])


def test_an_error_report_gives_the_workflow_the_error_and_the_nearest_versions(tmp_path):
    report = read_report(file_of(tmp_path, "report.md", ERROR_REPORT.encode("utf-16")), [])
    request = request_for(report, Request())

    assert report.workflow.graph == GRAPH
    assert [report.facts[key] for key in ("node", "message", "system")] == ["Blur|tools", "tried 3 GiB", "nt"]
    assert (request.comfyui_version, request.python, request.torch) == ("v0.3.60", "3.12", "2.8.0")
    assert request.comfyui_args == ("--fp16-vae",)
    assert request_for(report, Request(lanes=("linux",))).comfyui_args == ("--fp16-vae",)
    assert request_for(report, Request(lanes=("linux-cuda",))).comfyui_args == ("--fp16-vae", "--lowvram")
    assert request_for(report, Request(torch="latest")).torch == "latest"


def test_a_log_names_the_node_that_was_refused(workflow, tmp_path):
    log = (
        "Failed to validate prompt for output 9:\n* (prompt):\n* Image Tools 12:3:\n  - Value not in list: mode: '2'\n"
    )
    report = read_report(workflow, [file_of(tmp_path, "comfyui.log", log)])

    assert report.facts == {"node": "Image Tools", "message": "Value not in list: mode: '2'"}


def test_a_bare_traceback_gives_its_last_exception(workflow, tmp_path):
    pasted = "KeyError: 'a'\nDuring handling of the above exception, another one occurred:\n> TypeError: no `b` given\n"
    report = read_report(workflow, [file_of(tmp_path, "pasted.txt", pasted)])

    assert report.facts == {"exception": "TypeError", "message": "no `b` given"}


def test_a_snapshot_chooses_no_commit_and_no_pack(workflow, tmp_path):
    snapshot = {
        "comfyui": "a" * 40,
        "git_custom_nodes": {"https://example.invalid/Other.git": {"hash": "b" * 40, "disabled": False}},
        "pips": {"numpy==2.1.0": "", "helper": "https://example.invalid/helper.whl"},
    }
    report = read_report(workflow, [file_of(tmp_path, "snapshot.json", json.dumps(snapshot))])

    assert (report.packages, report.from_elsewhere, report.packs) == (
        {"numpy": "2.1.0"},
        ["helper"],
        {"Other": "b" * 8},
    )
    assert request_for(report, Request()).comfyui_version is None


@pytest.mark.parametrize(
    ("status", "said", "answer"),
    [
        ("fail", "SyntaxError: invalid syntax (<unknown>, line 0)", "reproduced"),
        ("fail", "SyntaxError: unmatched bracket", "fails differently"),
        ("fail", "TypeError: invalid syntax", "fails differently"),
        ("pass", "SyntaxError: invalid syntax", "not reproduced"),
        ("skipped", "SyntaxError: invalid syntax", "not run"),
    ],
)
def test_only_the_reported_error_counts_as_reproduced(workflow, tmp_path, status, said, answer):
    text = "Node Type: Blur\nException Type: {}\nException Message: {}".format(*said.split(": "))
    message = "Blur (node 1) raised: SyntaxError: invalid syntax"
    fault = finding("error", "node-raised", message, "", node="Blur", workflow="bug-report")
    names = {"run_id": "1", "timestamp": "", "tool_version": "1", "pack": "P", "lane": "linux-cpu", "platform": "linux"}
    events = [
        ev.RunStarted(**names, workflows=("bug-report",)),
        *([ev.Found(finding=fault)] if status == "fail" else []),
    ]
    events.append(ev.WorkflowEnded(workflow="bug-report", status=status))
    results = results_of(ev.Entry(n=n, t=0, event=event) for n, event in enumerate(events))

    assert outcome_of(read_report(workflow, [file_of(tmp_path, "error.txt", text)]), results, ()).answer == answer


def test_a_picture_gives_its_workflow_or_the_reason(tmp_path):
    (text := PngImagePlugin.PngInfo()).add_text("prompt", json.dumps(GRAPH))
    Image.new("RGB", (4, 4)).save(tmp_path / "bug.png", pnginfo=text)
    Image.new("RGB", (4, 4)).save(tmp_path / "screenshot.webp")

    assert read_report(tmp_path / "bug.png", []).workflow.graph == GRAPH
    with pytest.raises(ConfigError, match="A screenshot has none"):
        read_report(tmp_path / "screenshot.webp", [])


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (json.dumps(GRAPH)[:-5], "cut short"),
        ('{"comfyui": "abc"}', "not a workflow"),
        ("it broke", "holds no workflow"),
    ],
)
def test_a_file_that_is_no_workflow_is_refused_with_its_cause(tmp_path, content, words):
    with pytest.raises(ConfigError, match=words):
        read_report(file_of(tmp_path, "bug.json", content), [])


def test_a_file_that_says_nothing_is_refused(workflow, tmp_path):
    with pytest.raises(ConfigError, match="no package version"):
        read_report(workflow, [file_of(tmp_path, "freeze.txt", "'pip' is not recognized as a command\n")])
