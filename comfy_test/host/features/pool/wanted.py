"""The images that the configs of a list's packs ask for, so that `docker push` can put them into a registry."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from comfy_test.errors import TestError
from comfy_test.executors.kubernetes.pool import AllowedImages
from comfy_test.host.features.sweep.pack_list import each_once, pack_list
from comfy_test.host.features.sweep.resolver import image_key
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import Git
from comfy_test.host.launchers.kubernetes.allowed import require_allowed
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.plan import open_pack
from comfy_test.host.plan.variants import Variant, variants_of
from comfy_test.host.request import Request


def variants_wanted_by(
    file: Path, request: Request, usual: Sequence[Variant], allowed: AllowedImages | None, say: Callable[[str], object]
) -> list[Variant]:
    """Return the variants beyond `usual` that a list's packs need. `say` gets the reason for each pack left out."""
    git, specs = Git(request.sources), [variant.spec for variant in usual]
    found: dict[str, Variant | None] = dict.fromkeys(map(image_key, specs))
    for key, name in each_once(pack_list((), file, request.sources).packs).items():
        try:
            with scratch_folder() as scratch:
                pack = open_pack(replace(request, pack=name), scratch, git)
                wanted = list(variants_of(request, read_config(pack.root, pack.source.files), specs[0].browser))
            for variant in wanted:
                require_allowed(variant.spec, request, allowed)
                found.setdefault(image_key(variant.spec), variant)
        except TestError as error:
            say(f"Left out {key}: {error}")
    return [variant for variant in found.values() if variant]
