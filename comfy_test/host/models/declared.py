"""The models that a pack's config and workflows declare, with their download addresses."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from urllib.parse import quote

from comfy_test.comfyui.workflows import is_switched_off, nodes_of, tables_in
from comfy_test.errors import ConfigError
from comfy_test.model.config import ModelConfig, TestConfig, model_path
from comfy_test.model.workflow import Workflow

HUGGING_FACE = "https://huggingface.co"
_CIVITAI = ("https://civitai.com/", "https://civitai.red/")


@dataclass(frozen=True)
class Declared:
    """One model that a pack declares, with its address and hash."""

    path: str
    """The model's path under ComfyUI's models folder."""
    url: str
    sha256: str | None
    file: str
    """The pack's file that declares the model."""

    @property
    def may_be_fetched(self) -> bool:
        """Whether the model has a hash or is on a known hub. Otherwise an untrusted pack could read any private URL."""
        return self.sha256 is not None or self.url.startswith((f"{HUGGING_FACE}/", *_CIVITAI))

    @property
    def address(self) -> str:
        """The URL to download from, with HF_ENDPOINT in place of Hugging Face if it is set."""
        on_hub = self.url.startswith(f"{HUGGING_FACE}/")
        return hub() + self.url.removeprefix(HUGGING_FACE) if on_hub else self.url

    @property
    def token_name(self) -> str | None:
        """The name of the secret that logs in to the model's hub. No other address is ever sent a token."""
        if self.address.startswith(f"{hub()}/"):
            return "HF_TOKEN"
        return "CIVITAI_API_TOKEN" if self.url.startswith(_CIVITAI) else None


def hub() -> str:
    """Return the address of Hugging Face, or that of the mirror in HF_ENDPOINT."""
    return (os.environ.get("HF_ENDPOINT") or HUGGING_FACE).rstrip("/")


def declared_by(test: TestConfig, config_file: str, workflows: Iterable[Workflow]) -> tuple[Declared, ...]:
    """Return the downloads that a config and its workflows declare. If both name a path, the config wins."""
    remote = {path: model for path, model in test.models.items() if not model.path}
    found = {path: Declared(path, _url(path, model), model.sha256, config_file) for path, model in remote.items()}
    for workflow in workflows:
        for model in () if workflow.excluded or workflow.incidental else _in_workflow(workflow):
            found.setdefault(model.path, model)
    return tuple(found.values())


def _url(path: str, model: ModelConfig) -> str:
    file = quote(model.file or path.rpartition("/")[2])
    return model.url or f"{HUGGING_FACE}/{model.huggingface}/resolve/{quote(model.revision, safe='')}/{file}"


def _in_workflow(workflow: Workflow) -> Iterator[Declared]:
    entries = tables_in(workflow.graph.get("models")) if workflow.shape == "editor" else []
    for _, node in nodes_of(workflow):
        properties, values = node.get("properties"), node.get("widgets_values")
        values = list(values.values()) if isinstance(values, dict) else values
        if isinstance(properties, dict) and isinstance(values, list) and not is_switched_off(node):
            # A node keeps its entry when another model is chosen in it.
            entries += [entry for entry in tables_in(properties.get("models")) if entry.get("name") in values]
    for entry in entries:
        name, folder, url = (entry.get(key) for key in ("name", "directory", "url"))
        if isinstance(name, str) and isinstance(folder, str) and re.fullmatch(r"https?://\S+", str(url).strip()):
            digest, kind = (str(entry.get(key) or "").strip().lower() for key in ("hash", "hash_type"))
            known = re.fullmatch(r"[0-9a-f]{64}", digest) and kind.replace("-", "") in ("", "sha256")
            with suppress(ConfigError):  # The path is invalid, so the workflow is later skipped for its missing model.
                yield Declared(
                    model_path(f"{folder}/{name}"), str(url).strip(), digest if known else None, workflow.file
                )
