"""Stored runs to compare."""

from comfy_test.host.features.diff.run import Run
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import open_folder
from comfy_test.host.pack.kept import keep, locked
from comfy_test.host.settings.sources import Sources
from comfy_test.model.finding import Finding
from comfy_test.model.lock import Lock
from comfy_test.model.result import TestResult
from tests.unit.host.samples import write

IMAGE = {"torch": "2.11.0", "numpy": "2.3.1", "pillow": "11.0.0", "requests": "2.32.0", "certifi": "2025.1.1"}
IMAGE |= {"comfyui-frontend-package": "1.32.9", **{f"filler{n}": "1.0.0" for n in range(40)}}
BROUGHT = {"tintlib": "1.4.0"}
GOOD, BAD = "a" * 40, "b" * 40
LEVELS = ("syntax", "install", "registration", "execution")
NODES = {"Blur": {"inputs": [{"name": "radius", "type": "INT", "required": True, "widget": True}]}}


def error(message="Blur (node 2) raised: TypeError: no", code="node-raised", **fields):
    return Finding(
        **{"severity": "error", "level": "execution", "hint": "Fix it.", **fields}, code=code, message=message
    )


def traceback(*files):
    return "Traceback (most recent call last):\n" + "".join(f'  File "{f}", line 3, in f\n    go()\n' for f in files)


def pack(content="1", **fields):
    return {"name": "Pack", "content_hash": content * 64, **fields}


def run(*findings, image=(), brought=BROUGHT, levels=(), flow=None, seconds=1, copy=None, settings=(), **fields):
    """It passes unless it has an error. `image`, `levels` and `settings` amend the usual ones."""
    image = IMAGE | dict(image)
    failed = {found.level: "failed" for found in findings if found.severity == "error"}
    lock = {
        "tool_version": "1.0.0",
        "run_id": "r1",
        "timestamp": "2026-01-02T03:04:05+00:00",
        "lane": "linux-cpu",
        "verdict": "failed" if failed else "passed",
        "pack": pack(),
        "settings": {"lane": "linux-cpu", "levels": LEVELS, "workflows": {"blur": "g1"}, **dict(settings)},
        "comfyui": {"source": "upstream", "commit": GOOD},
        "python": "3.13.5",
        "image_packages": image,
        "packages": {name: {"version": version} for name, version in (image | brought).items()},
        "hardware": {"cpu": "One"},
        "nodes": NODES,
        "outputs": {} if failed else {"blur": {"2-1": "c" * 64}},
    } | fields
    statuses = dict.fromkeys(LEVELS, "passed") | failed | dict(levels)
    results = TestResult(
        **{key: lock[key] for key in ("run_id", "timestamp", "lane", "verdict", "hardware")},
        **dict.fromkeys(("commit_hash", "run_url", "comfyui_version", "comfyui_commit")),
        pack="Pack",
        platform="linux",
        success=not failed,
        duration_seconds=seconds,
        summary=dict.fromkeys(("total", "passed", "failed", "skipped"), 0),
        nodes={},
        level_results=[{"name": name, "status": status} for name, status in statuses.items()],
        findings=findings,
        workflows=[{"name": "blur", "status": flow or ("fail" if failed else "pass"), "duration_seconds": seconds}],
        provenance={"comfy_test_version": "1.0.0", "install_as": "git", "levels": LEVELS},
    )
    return Run("somewhere", Lock.model_validate(lock), results, copy)


def stopped(level, *findings, **fields):
    """A run that got no further than `level`."""
    later = dict.fromkeys(LEVELS[LEVELS.index(level) + 1 :], "skipped")
    return run(*findings, levels=later, flow="skipped", nodes={}, outputs={}, **fields)


def store(folder, one, files=None):
    """As a lane's folder. `files` are the pack's."""
    lock = one.lock
    if files:
        source = open_folder(write(folder.with_name(f"{folder.name}-work") / "Pack", files), Git(Sources()))
        lock = lock.model_copy(update={"pack": locked(keep(source, folder))})
    return write(folder, {"lock.json": lock.model_dump_json(), "results.json": one.results.model_dump_json()})
