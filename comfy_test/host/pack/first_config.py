"""A short comfy-test.toml, written from what a pack holds."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path

from comfy_test.comfyui.workflows import nodes_of
from comfy_test.errors import ConfigError
from comfy_test.host.pack.checkout import Checkout, open_local
from comfy_test.host.pack.config import CONFIG_NAME, find_config
from comfy_test.host.pack.files import WEIGHTS
from comfy_test.host.pack.routes import declares_gpu_only
from comfy_test.host.pack.workflows import discover
from comfy_test.model.config import CONFIG_SCHEMA
from comfy_test.model.levels import DEFAULT_LEVELS, with_needs
from comfy_test.model.workflow import Workflow


def write_first_config(folder: Path, replace: bool) -> Path:
    pack = open_local(folder)
    file = find_config(pack.root) or pack.root / CONFIG_NAME
    if file.exists() and not replace:
        raise ConfigError(f"{file} is there already. Pass --force to replace it.")
    file.write_text("\n".join(_lines(pack)) + "\n", "utf-8")
    return file


def _lines(pack: Checkout) -> Iterator[str]:
    has_scripts = any(path.endswith(".js") for path in pack.source.scanned)
    yield "# Every key is optional. `comfy-test schema` lists them all."
    yield f"schema = {CONFIG_SCHEMA}"
    yield "\n[test]"
    yield f"levels = {json.dumps(with_needs([*DEFAULT_LEVELS, *(['javascript'] if has_scripts else [])]))}"
    yield "\n[test.workflows]"
    workflows = discover(pack.source).workflows
    heavy = [workflow for workflow in workflows if declares_gpu_only(pack) or _names_a_model(workflow)]
    if not workflows:
        yield "# No workflow was found, so no node will run. Save some into example_workflows/."
    if heavy:
        yield "# Those left out need a model or a GPU."
        yield "cpu = ["
        yield from (f"    {json.dumps(w.file, ensure_ascii=False)}," for w in workflows if w not in heavy)
        yield "]"
    else:
        yield 'cpu = "all"'
    yield 'cuda = "all"'
    yield "timeout = 600"


def _names_a_model(workflow: Workflow) -> bool:
    saved = (node.get("inputs" if workflow.shape == "api" else "widgets_values") for _, node in nodes_of(workflow))
    values = (value for held in saved for value in (held.values() if isinstance(held, dict) else held or ()))
    return any(isinstance(value, str) and value.lower().endswith(WEIGHTS) for value in values)
