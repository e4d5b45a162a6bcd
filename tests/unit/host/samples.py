"""Packs, workflows and repositories for the tests of the host and the command line."""

import io
import json
import os
import shutil
import subprocess
from contextlib import contextmanager
from socket import socket
from unittest import mock

import pytest
from PIL import Image, PngImagePlugin

from comfy_test.host.io.journal import Journal
from comfy_test.model import event as ev

NODES = 'class A: pass\nclass B: pass\nNODE_CLASS_MAPPINGS = {"Blur": A, "Sharpen": B}\n'
# How editors and systems save the same text.
SAVED = {
    "plain": str.encode,
    "bom": lambda text: text.encode("utf-8-sig"),
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom-crlf-blank-rows": lambda text: ("\n\n" + text.replace("\n", "\n\n")).replace("\n", "\r\n").encode("utf-8-sig"),
    "no-last-newline": lambda text: text.rstrip("\n").encode(),
}


@contextmanager
def own_machine(folder):
    """No test may see this machine's settings, engine, tokens or network."""
    kept = ("PATH", "SYSTEMROOT", "TMPDIR", "PYTHONPATH")
    variables = {name: os.environ[name] for name in kept if name in os.environ} | {
        "HOME": str(folder),
        "USERPROFILE": str(folder),
        "DOCKER_HOST": f"unix://{folder}/none.sock",
        "COMFY_TEST_CACHE_DIR": str(folder / "cache"),
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_ALLOW_PROTOCOL": "file:http",
    }
    with mock.patch.dict(os.environ, variables, clear=True):
        yield folder


@contextmanager
def closed_port():
    """The URL of a port that this test holds and nothing listens on."""
    with socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"


def bound_by_permissions():
    """What to start a command with so that file modes hold for it, as they don't for root."""
    if os.name == "nt":
        pytest.skip("Windows has no such modes")
    if os.geteuid():
        return []
    if not shutil.which("setpriv"):
        pytest.skip("root passes every permission check, and setpriv is not installed")
    return ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]


def write(root, files):
    root.mkdir(parents=True, exist_ok=True)
    for name, content in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return root


def git(folder, *arguments, date=None):
    dates = {"GIT_AUTHOR_DATE": date, "GIT_COMMITTER_DATE": date} if date else {}
    command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid", *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=os.environ | dates, check=True, capture_output=True).stdout.decode()


def commit(root, files, date=None):
    """Makes `root` a repository if it is none. Returns the commit's SHA."""
    write(root, files)
    if not (root / ".git").exists():
        git(root, "init", "--quiet", "--initial-branch=main", "--template=")
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "--allow-empty", "--message=Change", date=date)
    return git(root, "rev-parse", "HEAD").strip()


def editor(*types, values=()):
    nodes = [{"id": number, "type": kind, "widgets_values": values} for number, kind in enumerate(types, 1)]
    return json.dumps({"last_node_id": len(nodes), "nodes": nodes, "links": []}, indent=1, ensure_ascii=False)


def api(*types, **inputs):
    return json.dumps({str(number): {"class_type": kind, "inputs": inputs} for number, kind in enumerate(types, 1)})


def png(**texts):
    info, file = PngImagePlugin.PngInfo(), io.BytesIO()
    for key, text in texts.items():
        info.add_text(key, text)
    Image.new("RGB", (2, 2)).save(file, "PNG", pnginfo=info)
    return file.getvalue()


def journal_and_events(secrets=()):
    events = []
    return Journal(io.StringIO(), secrets, [lambda entry: events.append(entry.event)]), events


def run_started(**fields):
    fixed = {"run_id": "r1", "timestamp": "2026-01-02T03:04:05+00:00", "tool_version": "1.0.0", "platform": "linux"}
    return ev.RunStarted(pack="Pack", lane="linux-cpu", **fixed, **fields)
