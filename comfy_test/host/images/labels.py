"""The labels of an image: the standard OCI labels, and for a lane image the record that comfy-test reads back."""

from __future__ import annotations

import re
from collections.abc import Mapping
from datetime import datetime, timezone
from importlib.metadata import version

from comfy_test.host.images.catalogue import RECORD, ImageRecord
from comfy_test.host.images.portable import version_in
from comfy_test.host.images.stages import Stage

TITLE, DESCRIPTION, REVISION = (f"org.opencontainers.image.{key}" for key in ("title", "description", "revision"))
SOURCE, VERSION, CREATED = (f"org.opencontainers.image.{key}" for key in ("source", "version", "created"))
_FIXED = {
    "base": "Debian, Python, uv and git",
    "sidecar": "Chromium, Playwright, PyAV and fonts",
    "host": "The comfy-test command",
    "static": "Python and the runner",
    "wine": "Wine, and uv for Windows",
    "scenarios": "The sidecar and pytest",
    "firefox": "The sidecar, pytest and Firefox",
    "terminal": "xterm and an X server",
}


def labels_of(stage: Stage, record: ImageRecord | None) -> dict[str, str]:
    """Return the labels for a stage's image. They are no part of its tag."""
    labels = {TITLE: f"comfy-test {stage.kind}", DESCRIPTION: _FIXED.get(stage.kind) or _contents(stage, record)}
    labels |= {VERSION: version("comfy-test"), CREATED: datetime.now(timezone.utc).isoformat(timespec="seconds")}
    if (stage.system, stage.kind) == ("windows", "base"):
        labels[DESCRIPTION] = "Windows, Python, uv and git"
    if record and stage.kind in ("torch", "lane"):
        # The build is known only after torch is installed.
        build = record.torch_build if stage.kind == "lane" else None
        facts = {"python": record.python, "torch": record.torch, "torch-build": build}
        labels |= {f"comfy-test.{key}": value for key, value in facts.items() if value}
    if record and stage.kind == "lane":
        labels |= {REVISION: record.comfyui_commit or record.comfyui_hash or "", RECORD: record.model_dump_json()}
        if "://" in record.comfyui_source:  # The source goes with the revision, and a folder is no source for others.
            labels[SOURCE] = record.comfyui_source
    return labels


def label_instruction(labels: Mapping[str, str]) -> bytes:
    """Return one LABEL instruction for all labels. The builder would make a step for each separate label."""
    quoted = {key: re.sub(r'(["\\$])', r"\\\1", re.sub(r"[\r\n]", " ", value)) for key, value in labels.items()}
    return "".join(["\nLABEL", *(f' {key}="{value}"' for key, value in quoted.items()), "\n"]).encode()


def _contents(stage: Stage, record: ImageRecord | None) -> str:
    if stage.kind == "python" or record is None:
        return f"Debian and Python {stage.args.get('VERSION', '')}".strip()
    system = {"linux": None, "wine": "Wine", "windows": "Windows"}.get(record.target.split()[0])
    if record.target.endswith("portable"):
        return f"{system}, the portable bundle {version_in(record.comfyui_source)}"
    torch = f"torch {record.torch}" if stage.kind == "torch" else f"torch {record.torch} {record.torch_build}"
    parts = [system, record.python and f"Python {record.python}", torch]
    if stage.kind == "requirements":
        parts.append("ComfyUI's requirements")
    elif stage.kind != "torch":
        parts += [record.comfyui, record.frontend and f"frontend {record.frontend}"]
    parts += [f"{word} {names}" for word, key in (("with", "ADD"), ("no", "REMOVE")) if (names := stage.args.get(key))]
    parts.append("the CUDA toolkit" if stage.kind == "toolkit" else None)
    return ", ".join(filter(None, parts))
