"""The differences between the inputs of two runs. An input that one run never reached is not compared."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Iterator
from typing import Any

from comfy_test.host.features.diff.model import Change, Input, Kind, changes, flat
from comfy_test.host.features.diff.run import Run
from comfy_test.host.images.names import same_image
from comfy_test.host.settings.sources import without_credentials
from comfy_test.model.lock import Distribution, Lock, LockedComfyUI, LockedImage, LockedImages, LockedPack, Settings
from comfy_test.model.workflow import StandIns

FRONTEND = "comfyui-frontend-package"
NOT_INSTALLED = "not installed"
"""The text in place of a package's version if the install ended before it reached that package."""


def inputs_between(a: Run, b: Run) -> list[Input]:
    """Return every input that differs between two runs."""
    old, new = a.lock, b.lock
    found = [
        *_of("package", _packages(a, b)),
        *_of("frontend", _one("ComfyUI frontend", _frontend(old), _frontend(new))),
        *_of("python", _one("Python", old.python, new.python)),
        *_of("seed", changes(flat(old.seeds, set(old.seeds)), flat(new.seeds, set(new.seeds)), shared_only=True)),
        *_of("model", changes(old.models, new.models, shared_only={old.verdict, new.verdict} != {"passed"})),
        *_of("setting", _stand_ins(old, new)),
        *_of("hardware", changes(_hardware(old), _hardware(new), shared_only=not (old.hardware and new.hardware))),
        *_of("tool", _one("comfy-test", old.tool_version, new.tool_version)),
    ]
    if old.comfyui and new.comfyui:
        found += _of("comfyui", _comfyui(old.comfyui, new.comfyui))
        found += _of("peer", _peers(old, new))
    if old.images and new.images:
        found += _of("image", _images(old.images, new.images))
    if old.pack and new.pack:
        found += _of("pack", _pack(new.pack.name, old.pack, new.pack))
        found += _of("setting", _one("pack folder", old.pack.name, new.pack.name))
    if a.copy and b.copy:
        found += _of("file", changes(a.copy.files, b.copy.files))
    if old.settings and new.settings:
        found += _of("graph", changes(old.settings.workflows, new.settings.workflows, shared_only=True))
        found += _of("seed", _one("seed", str(old.settings.seed), str(new.settings.seed)))
        found += _of("setting", changes(_settings(old.settings), _settings(new.settings)))
    return found


def _of(kind: Kind, found: Iterable[Change]) -> list[Input]:
    return [Input(kind=kind, **change.model_dump()) for change in found]


def _one(name: str, before: str | None, after: str | None) -> list[Change]:
    return changes({name: before}, {name: after}, shared_only=True)


def _packages(a: Run, b: Run) -> Iterator[Change]:
    if not (a.lock.packages and b.lock.packages):
        return
    old, new = ({name: _release(found) for name, found in run.lock.packages.items()} for run in (a, b))
    for change in changes(old, new):
        if change.name != FRONTEND and not (_unreached(change.name, a, b) or _unreached(change.name, b, a)):
            yield change


def unreached_packages(a: Run, b: Run) -> list[Input]:
    """Return the packages that one run installed and the other did not, because its install stopped early.

    Such a package counts as a cause only if there is evidence against it.
    """
    found = []
    for done, cut in ((a, b), (b, a)):
        for name, package in done.lock.packages.items():
            if cut.lock.packages and _unreached(name, cut, done):
                before, after = (_release(package), NOT_INSTALLED) if done is a else (NOT_INSTALLED, _release(package))
                found.append(Input(kind="package", name=name, before=before, after=after))
    return found


def _unreached(name: str, cut: Run, other: Run) -> bool:
    if cut.installed or cut.brought(name):
        return False
    removed = name in other.lock.image_packages and name not in other.lock.packages
    return other.brought(name) or removed


def _release(package: Distribution) -> str:
    if direct := package.direct:
        at = f"@{direct.commit}" if direct.commit else ""
        return f"{package.version} from {without_credentials(direct.url)}{at}"
    return f"{package.version} from a local wheel" if package.source == "local-wheel" else package.version


def _frontend(lock: Lock) -> str | None:
    package = lock.packages.get(FRONTEND)
    return (lock.comfyui and lock.comfyui.frontend_version) or (package.version if package else None)


def _comfyui(old: LockedComfyUI, new: LockedComfyUI) -> list[Change]:
    """Compare two ComfyUIs by commit or content. The version is known only after a boot, so it is not compared."""
    before, after = (each.commit or each.content_hash for each in (old, new))
    if not (before and after) or before == after:
        return []
    before, after = (f"{each.version} ({at})" if each.version else at for each, at in ((old, before), (new, after)))
    return [Change(name="ComfyUI", before=before, after=after)]


def _pack(name: str, old: LockedPack | None, new: LockedPack | None) -> list[Change]:
    if old and new and (old.commit, old.content_hash) == (new.commit, new.content_hash):
        return []
    before, after = (
        None if p is None else f"{p.commit} (files {p.content_hash})" if p.commit else f"files {p.content_hash}"
        for p in (old, new)
    )
    return [Change(name=name, before=before, after=after)]


def _stand_ins(old: Lock, new: Lock) -> Iterator[Change]:
    for name in old.unlike_workflows(new):
        before, after = (_in_words(lock.stand_ins.get(name)) for lock in (old, new))
        yield Change(name=f"stand-ins of {name}", before=before, after=after)


def _in_words(stand_ins: StandIns | None) -> str | None:
    if stand_ins is None:
        return None
    models = (f"{model.path} as {model.kind}" for model in stand_ins.models)
    nodes = (f"without {node}" for node in (*stand_ins.replaced, *stand_ins.left_out))
    return ", ".join([*models, *nodes, *stand_ins.caps])


def _peers(old: Lock, new: Lock) -> Iterator[Change]:
    for name in {**old.peers, **new.peers}:
        yield from _pack(name, old.peers.get(name), new.peers.get(name))


def _images(old: LockedImages, new: LockedImages) -> list[Change]:
    """Compare the images of two runs. Python and torch are left out, because the installed versions are compared."""
    inputs = (dict(_leaves("", each.inputs.model_dump(exclude={"python", "torch"}))) for each in (old, new))
    return [
        *_image("lane", old.lane, new.lane),
        *_image("sidecar", old.sidecar, new.sidecar),
        *changes(next(inputs), next(inputs)),
    ]


def _image(name: str, old: LockedImage | None, new: LockedImage | None) -> list[Change]:
    if old and new and same_image(old, new):
        return []
    return _one(name, old.id if old else None, new.id if new else None)


def _hardware(lock: Lock) -> dict[str, str | None]:
    gpu = {"cuda": lock.gpu.name, "driver": lock.gpu.driver} if lock.gpu else {}
    return {**lock.hardware, **gpu}


def _settings(settings: Settings) -> dict[str, str]:
    table = settings.model_dump(mode="json", exclude={"seed", "workflows", "exercise_when_idle", "exercise_left_out"})
    table["config_text"] = settings.config_text and hashlib.sha256(settings.config_text.encode()).hexdigest()
    return dict(_leaves("", table))


def _leaves(name: str, value: Any) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict):
        for key, inner in value.items():
            yield from _leaves(f"{name}.{key}" if name else key, inner)
    elif value not in (None, [], ()):
        yield name, without_credentials(value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))


def not_compared(label: str, run: Run) -> Iterator[str]:
    """Yield a sentence for each part of a run that can't be compared."""
    lock = run.lock
    if not lock.packages:
        yield f"{label} ended before it had an environment, so packages, Python and hardware are not compared."
    elif not run.installed:
        yield f"{label} may not have finished its install, so the packages that the pack installs are not compared."
    if not run.registered:
        yield f"{label} has no record of the pack's nodes, so their definitions are not compared."
    if not run.results:
        yield f"{label} has no results.json beside its lock, so findings, statuses and times are not compared."
