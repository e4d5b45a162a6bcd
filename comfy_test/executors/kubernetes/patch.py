"""Checks the pool file's patch for a pod, and merges it into a pod's spec."""

from __future__ import annotations

from typing import Any

_OUR_CONTAINERS = {"containers": ("lane",), "initContainers": ("sidecar", "guard")}
_OUR_FIELDS = ("image", "command", "args", "resources", "restartPolicy")


def checked_patch(patch: dict[str, Any]) -> dict[str, Any]:
    """Return a patch, or raise ValueError if it changes what comfy-test needs. The API server checks the rest."""
    if patch.keys() & {"spec", "metadata"}:
        raise ValueError("write the fields of the pod's `spec` directly under `pod`")
    if "restartPolicy" in patch:
        raise ValueError("comfy-test sets `restartPolicy` itself")
    for key, ours in _OUR_CONTAINERS.items():
        containers = patch.get(key, [])
        if not (isinstance(containers, list) and all(map(_name_of, containers))):
            raise ValueError(f"`{key}` is a list in which each container has a `name`")
        for container in containers:
            if key == "containers" and container["name"] not in ours:
                raise ValueError("`containers` takes only `lane`, and the others go under `initContainers`")
            if container["name"] in ours and (taken := [name for name in _OUR_FIELDS if name in container]):
                raise ValueError(f"comfy-test sets the `{taken[0]}` of `{container['name']}` itself")
    return patch


def patched(spec: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    """Return a pod's spec with a patch merged in. The patch of a sidecar or a guard that the pod lacks is left out."""
    absent = set(_OUR_CONTAINERS["initContainers"]) - {each["name"] for each in spec.get("initContainers", ())}
    containers = [each for each in patch.get("initContainers", ()) if each["name"] not in absent]
    return dict(_merged(spec, patch | {"initContainers": containers or spec.get("initContainers")}))


def _merged(old: Any, new: Any) -> Any:
    """Merge tables by key, and lists by each item's `name`. Other items are appended, and null removes a key."""
    if isinstance(old, dict) and isinstance(new, dict):
        merged = old | {key: _merged(old.get(key), value) for key, value in new.items()}
        return {key: value for key, value in merged.items() if value is not None}
    if isinstance(old, list) and isinstance(new, list):
        named, known = {name: item for item in new if (name := _name_of(item))}, set(map(_name_of, old)) - {None}
        kept = [_merged(item, named[name]) if (name := _name_of(item)) in named else item for item in old]
        return kept + [item for item in new if _name_of(item) not in known and item not in old]
    return new


def _name_of(item: Any) -> str | None:
    name = item.get("name") if isinstance(item, dict) else None
    return name if isinstance(name, str) else None
