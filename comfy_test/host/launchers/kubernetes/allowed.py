"""The check of a pack's images against the pool's `images`, so that no stranger's config starts a build."""

from __future__ import annotations

from comfy_test.errors import ConfigError
from comfy_test.executors.kubernetes.pool import AllowedImages
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request


def require_allowed(spec: ImageSpec, request: Request, allowed: AllowedImages | None) -> None:
    """Raise ConfigError if a pack's config chooses an image that neither the flags nor the pool allow."""
    if allowed is None:
        return
    of_the_flags = [variant.spec for variant in variants_of(request, PackConfig())]
    for key, values in _choices(spec).items():
        usual = {value for each in of_the_flags for value in _choices(each)[key]}
        listed = getattr(allowed, key)
        if listed is not True and (refused := [value for value in values if value not in {*usual, *(listed or ())}]):
            raise ConfigError(
                f"The pool does not allow the image that the pack's config asks for. It has {key} = {refused[0]}, "
                f"which `images.{key}` in the pool file does not list."
            )


def _choices(spec: ImageSpec) -> dict[str, tuple[str, ...]]:
    """Return what an image has, under the keys of the pool's `images`."""
    return {
        "python": (spec.python_version,),
        "torch": (spec.torch_version,),
        "comfyui": (spec.comfyui_version,),
        "frontend": (spec.frontend,) if spec.frontend else (),
        "debian_packages": spec.debian_packages,
        "cuda_toolkit": ("true",) if spec.cuda_toolkit else (),
    }
