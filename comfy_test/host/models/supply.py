"""Gives a lane the models that its pack declares: the user's own copy, else the cache's, else a download."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

from comfy_test.errors import DownloadError
from comfy_test.host.journal import Journal
from comfy_test.host.models.cache import GatedError, ModelCache
from comfy_test.host.models.declared import Declared
from comfy_test.host.models.folders import Shelf
from comfy_test.host.request import Request
from comfy_test.host.sources import without_credentials
from comfy_test.model.finding import Finding, finding, listed

_ONE_FOLDER = {"unet": "diffusion_models", "clip": "text_encoders", "t2i_adapter": "controlnet"}
"""ComfyUI lists the files of each pair together."""


def supply(shelf: Shelf, declared: Sequence[Declared], request: Request, journal: Journal) -> Iterator[Finding]:
    """Adds them to the shelf. A token is used only if the pack is given it anyway."""
    if not declared:
        return
    cache, absent = ModelCache(request.sources, request.secrets), []
    owned = set(map(_as_listed, shelf.models))
    for model in (model for model in declared if _as_listed(model.path) not in owned):
        file, url = cache.find(model), without_credentials(model.url)
        if file is None and not model.may_be_fetched:
            message = f"{model.path} is not downloaded: it has no SHA-256, and {url} is on no known model hub."
            yield finding("warning", "model-not-downloaded", message, "Give its `hash`.", file=model.file)
        elif file is None and not request.download_models:
            absent.append(model)
        else:
            try:
                file = file or cache.fetch(model, journal)
                shelf.add(model.path, file, file, sha256=file.name, url=url)
            except GatedError as error:
                hint = f"Pass --secret {model.token_name}, or bring" if model.token_name else "Bring"
                message = f"{model.path} needs a login at {url}: {error}."
                yield finding(
                    "warning", "model-not-downloaded", message, f"{hint} a copy with --models.", file=model.file
                )
            except DownloadError as error:
                message = f"{model.path} can't be had from {url}: {error}."
                hint = "Correct its address or its hash: users get the same."
                yield finding("error", "model-download-failed", message, hint, file=model.file)
    if absent:
        message = f"Declared, and not downloaded: {listed(model.path for model in absent)}."
        hint = "Pass --download-models to fetch each once, or --models with a folder that has them."
        yield finding("note", "model-not-downloaded", message, hint, file=absent[0].file)


def _as_listed(path: str) -> str:
    folder, _, rest = path.partition("/")
    return f"{_ONE_FOLDER.get(folder, folder)}/{rest}"
