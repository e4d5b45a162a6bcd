"""The things that a replay did not reproduce, found by comparing its lock with the original lock."""

from __future__ import annotations

from collections.abc import Iterator

from comfy_test.host.images.names import same_image
from comfy_test.model.finding import listed
from comfy_test.model.lock import Distribution, Lock, LockedComfyUI, LockedPack


def gaps_between(then: Lock, now: Lock, same_pack: bool, finished: bool = True) -> Iterator[str]:
    """Yield a sentence for each difference between two locks. With another pack, only the environment is compared."""
    if not finished:
        yield "The replay did not finish, so its packages, verdict and outputs were not compared."
    if then.tool_version != now.tool_version:
        yield f"comfy-test is {now.tool_version}; it was {then.tool_version}."
    if then.settings and now.settings:
        if absent := [name for name in then.settings.secrets if name not in now.settings.secrets]:
            yield f"The run had secrets that this one lacks: {listed(absent)}. Pass each with --secret."
        if absent := [name for name in then.settings.env if name not in (*now.settings.env, *now.settings.secrets)]:
            yield f"A published lock lacks the values of these variables: {listed(absent)}. Pass each with --env."
        if same_pack and then.settings.workflows != now.settings.workflows:
            names = {name for name, _ in then.settings.workflows.items() ^ now.settings.workflows.items()}
            yield f"These workflows are not the same: {listed(sorted(names))}."
    if same_pack and then.pack and now.pack:
        yield from _pack("The pack", then.pack, now.pack)
    yield from _config(then, now)
    for name in sorted(then.peers.keys() & now.peers.keys()):
        yield from _pack(f"The peer pack {name}", then.peers[name], now.peers[name])
    yield from _images(then, now)
    if then.packages and now.packages and finished:
        yield from _packages(then, now, same_pack)
    if then.gpu != now.gpu and now.hardware:
        yield f"The GPU is {_gpu(now)}; it was {_gpu(then)}."
    if models := [path for path, digest in then.models.items() if now.models.get(path, digest) != digest]:
        yield f"These model files differ from those of the original run: {listed(models)}."
    if same_pack and finished and (models := sorted(then.models.keys() - now.models.keys())):
        yield f"The run used models that this one did not: {listed(models)}. Pass --models or --download-models."
    same_levels = then.settings and now.settings and then.settings.levels == now.settings.levels
    if same_pack and same_levels and finished:
        yield from _outcome(then, now)


def _config(then: Lock, now: Lock) -> Iterator[str]:
    """Yield what the config of another copy of the pack changes in the environment."""
    if not (then.settings and now.settings):
        return
    if then.comfyui and now.comfyui:  # A lock has its peers from the time that it has its ComfyUI.
        if added := sorted(now.peers.keys() - then.peers.keys()):
            yield f"This run has peer packs that the original run did not have: {listed(added)}."
        if absent := sorted(then.peers.keys() - now.peers.keys() - set(then.settings.neighbours)):
            yield f"The original run had peer packs that this one lacks: {listed(absent)}."
    if names := {name for name, _ in then.settings.config_env.items() ^ now.settings.config_env.items()}:
        yield f"These variables of the config are not the same: {listed(sorted(names))}."
    for key in ("extra_pip_indices", "debian_packages", "compiler", "cuda_toolkit"):
        if (then.settings.config.get(key) or None) != (now.settings.config.get(key) or None):
            yield f"The config's `{key}` is not the same."


def _pack(label: str, then: LockedPack, now: LockedPack) -> Iterator[str]:
    if then.content_hash != now.content_hash:
        lost = then.dirty and then.commit == now.commit
        yield f"{label} has different files" + (
            ": its uncommitted work is only in the original .source/." if lost else "."
        )


def _images(then: Lock, now: Lock) -> Iterator[str]:
    if not (now.images and now.comfyui):
        return
    if not (then.images and then.comfyui):
        yield "The run ended before it had an image, so ComfyUI and all packages are today's."
        return
    if (then.comfyui.commit, then.comfyui.content_hash) != (now.comfyui.commit, now.comfyui.content_hash):
        yield f"ComfyUI is {_comfyui(now.comfyui)}; it was {_comfyui(then.comfyui)}. Name a copy with --comfyui-repo."
    if then.images.inputs.architecture != now.images.inputs.architecture:
        yield f"The engine is {now.images.inputs.architecture}; it was {then.images.inputs.architecture}."
    if then.python and now.python and then.python != now.python:
        yield f"Python is {now.python}; it was {then.python}."
    if not same_image(then.images.lane, now.images.lane):
        yield "The lane image is a rebuild, so Debian's own packages may be newer."
    if then.images.sidecar and now.images.sidecar and not same_image(then.images.sidecar, now.images.sidecar):
        yield "The browser's image is a rebuild, so Chromium may be newer."


def _packages(then: Lock, now: Lock, same_pack: bool) -> Iterator[str]:
    names = then.packages.keys() | now.packages.keys() if same_pack else then.packages.keys() & now.packages.keys()
    pairs = ((name, _release(then.packages.get(name)), _release(now.packages.get(name))) for name in sorted(names))
    if changed := [f"{name} is {new} (was {old})" for name, old, new in pairs if old != new]:
        yield f"Packages differ: {listed(changed, 20)}."


def _outcome(then: Lock, now: Lock) -> Iterator[str]:
    if then.verdict != now.verdict:
        yield f"The verdict is {now.verdict}; it was {then.verdict}."
    if unlike := then.unlike_workflows(now):
        yield f"These workflows did not run on the same stand-ins, so their outputs are not compared: {listed(unlike)}."
    old, new = (
        {(name, *item) for name, shown in lock.outputs.items() if name not in unlike for item in shown.items()}
        for lock in (then, now)
    )
    if differing := sorted({f"{workflow}/{output}" for workflow, output, _ in old ^ new}):
        cpu = then.hardware.get("cpu")
        why = f" The original run had a different processor: {cpu}." if cpu != now.hardware.get("cpu") else ""
        yield f"Outputs differ: {listed(differing)}.{why}"


def _release(distribution: Distribution | None) -> str:
    if distribution is None:
        return "absent"
    commit = distribution.direct and distribution.direct.commit
    return f"{distribution.version} at {commit[:8]}" if commit else distribution.version


def _comfyui(comfyui: LockedComfyUI) -> str:
    return f"{(comfyui.commit or comfyui.content_hash or 'unknown')[:8]} of {comfyui.source}"


def _gpu(lock: Lock) -> str:
    return f"{lock.gpu.name} with driver {lock.gpu.driver}" if lock.gpu else "none"
