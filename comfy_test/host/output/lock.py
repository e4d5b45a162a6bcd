"""The lock, which is computed from a run's events by a pure function."""

from __future__ import annotations

import json
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from comfy_test.host.images.stages import TRIPLE
from comfy_test.host.settings.sources import PACKAGE_INDEX
from comfy_test.model import event as ev
from comfy_test.model.lock import Distribution, Gpu, Lock, LockedImages
from comfy_test.model.result import TestResult


def lock_of(entries: Iterable[ev.Entry], results: TestResult) -> Lock:
    """Return the lock that records the inputs and outputs of a run."""
    known: dict[str, Any] = {"seeds": {}}
    environments: list[ev.EnvironmentSeen] = []
    wheels: tuple[str, ...] = ()
    for entry in entries:
        match event := entry.event:
            case ev.RunPlanned():
                known |= {"pack": event.pack, "settings": event.settings}
                wheels = event.local_wheels
            case ev.ImagesChosen(comfyui=comfyui) if comfyui:
                seen = {"version": results.comfyui_version, "frontend_version": results.provenance.frontend_version}
                known |= {"images": event.images, "peers": event.peer_packs, "comfyui": comfyui.model_copy(update=seen)}
                known |= {"workflow_peers": event.workflow_peers, "earlier": event.earlier}
            case ev.EnvironmentSeen():
                environments.append(event)
            case ev.ServerSeen():
                known["nodes"] = event.signatures
            case ev.WorkflowStarted():
                known["seeds"][event.workflow] = event.seeds
            case ev.Document(name="models.json"):
                known["models"] = _model_hashes(event.text)
    if environments:
        first, last = environments[0], environments[-1]
        packages = {name: _distribution(name, first, last, known.get("images"), wheels) for name in last.packages}
        known |= {"python": last.python_version, "image_packages": first.packages, "packages": packages}
    hardware = results.hardware
    return Lock(
        tool_version=results.provenance.comfy_test_version,
        run_id=results.run_id,
        timestamp=results.timestamp,
        lane=results.lane,
        verdict=results.verdict,
        hardware=hardware,
        gpu=Gpu(name=hardware["cuda"], driver=hardware.get("driver")) if "cuda" in hardware else None,
        outputs={w.name: {output.name: output.sha256 for output in w.outputs} for w in results.workflows if w.outputs},
        stand_ins={w.name: w.stand_ins for w in results.workflows if w.stand_ins},
        **known,
    )


def _distribution(
    name: str, first: ev.EnvironmentSeen, last: ev.EnvironmentSeen, images: LockedImages | None, wheels: tuple[str, ...]
) -> Distribution:
    version = last.packages[name]
    if direct := last.direct.get(name):
        return Distribution(version=version, source="direct", direct=direct)
    if first.packages.get(name) != version:
        return Distribution(
            version=version, source="local-wheel" if f"{name}=={version}" in wheels else "package-index"
        )
    from_torch = name in TRIPLE and images and images.inputs.torch_index != PACKAGE_INDEX
    return Distribution(version=version, source="torch-index" if from_torch else "package-index")


def _model_hashes(text: str) -> dict[str, str]:
    # The text comes from the lane, so it may have any form.
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        folders = json.loads(text)["folders"].items()
        return {f"{name}/{file['path']}": str(file["sha256"]) for name, folder in folders for file in folder["files"]}
    return {}
