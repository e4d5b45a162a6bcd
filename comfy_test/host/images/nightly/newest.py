"""The tags that move to the newest lane of a registry, for a host that can't work out an image's name or build it.

The image under such a tag is the lane's, with one more variable. That variable names the lane and its sidecar by
digest, and says which ComfyUI they have.
"""

from __future__ import annotations

from contextlib import suppress

from docker import DockerClient
from docker.errors import APIError
from docker.utils import parse_repository_tag

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.executors.kubernetes.manifest import NEWEST
from comfy_test.host.images import stages
from comfy_test.host.images.comfyui import LATEST
from comfy_test.host.images.names import inspected
from comfy_test.host.images.registry import push
from comfy_test.host.images.spec import ImageSpec, KnownImages
from comfy_test.host.io.containers import temporary_container
from comfy_test.host.io.files import key_for
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.signals import uninterrupted
from comfy_test.model.stored import read_stored

PUSHED = "pushed"
"""The version of ComfyUI that means the one in the registry's newest lane."""
RECORD_VARIABLE = "COMFY_TEST_PUSHED"


def newest_lane(registry: str, spec: ImageSpec) -> str:
    """Return the moving name of a spec's lane image. `spec` is as it was asked for, before `latest` is looked up."""
    lane = spec.lane
    torch = spec.torch_version if spec.torch_version != LATEST else None
    others = [torch, spec.frontend, sorted(spec.debian_packages), lane.remove_packages, spec.cuda_toolkit]
    others += [lane.portable, spec.portable_version if lane.portable else None]
    parts = [NEWEST, lane.system, lane.torch_build, f"py{spec.python_version}"]
    return f"{registry}/lane:{'-'.join([*parts, key_for(others)[:8]] if any(others) else parts)}"


def newest_sidecar(registry: str) -> str:
    """Return the moving name of the sidecar's image."""
    return f"{registry}/sidecar:{NEWEST}"


def push_as_newest(client: DockerClient, registry: str, spec: ImageSpec, known: KnownImages, journal: Journal) -> None:
    """Move the registry's tags for a spec to these images, which it must already have."""
    lane, sidecar, name = known.images.lane, known.images.sidecar, newest_lane(registry, spec)
    inherited = inspected(client, lane.id).attrs["Config"]
    variables = [*(inherited.get("Env") or ()), f"{RECORD_VARIABLE}={known.model_dump_json()}"]
    try:
        if sidecar:
            push(client, sidecar.id, newest_sidecar(registry), journal)
        with temporary_container(client, "newest", lane.id, inherited["Cmd"], {}) as container, uninterrupted():
            config = {key: inherited.get(key) for key in ("Cmd", "User", "Labels")} | {"Env": variables}
            client.api.commit(container, *parse_repository_tag(name), conf=config)
        push(client, name, name, journal)
    finally:
        for each in (name, newest_sidecar(registry)):
            with suppress(APIError):  # The engine has no use for a name that the next push moves.
                client.api.remove_image(each, noprune=True)


def read_record(value: bytes, name: str, spec: ImageSpec) -> KnownImages:
    """Return the images in the variable of the image `name`, or raise BrokenError if they can't run the spec."""
    again = "Run `comfy-test docker push` again, with this version of comfy-test"
    try:
        known = read_stored(KnownImages, value, f"The record in {name}")
    except ConfigError as error:
        raise BrokenError(f"{error} {again}.") from None
    if not all(stages.runs_in(image.recipe) for image in (known.images.lane, known.images.sidecar) if image):
        raise BrokenError(f"This version of comfy-test does not run in {name}. {again}.")
    if spec.browser and not known.images.sidecar:
        raise BrokenError(f"{name} was pushed with no browser. {again}, and without --no-browser.")
    return known
