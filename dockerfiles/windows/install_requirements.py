"""Installs ComfyUI's requirements around the torch triple that is there."""

import os

from steps import SITE_PACKAGES, TOOL, pip

records = (record.stem.split("-") for record in SITE_PACKAGES.glob("torch*.dist-info"))
triple = TOOL / "record/triple.txt"
triple.write_text("".join(f"{name}=={version}\n" for name, version in records), "utf-8")
dated = os.environ.get("DATE_OPTIONS", "").split()
pip("install ComfyUI's requirements", "install", *dated, "-c", str(triple), "-r", str(TOOL / "requirements.txt"))
