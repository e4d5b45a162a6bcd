"""Installs ComfyUI's requirements around the torch triple that is there."""

import os

from steps import SITE_PACKAGES, TOOL, pip

records = (record.stem.split("-") for record in SITE_PACKAGES.glob("torch*.dist-info"))
triple = TOOL / "record/triple.txt"
triple.write_text("".join(f"{name}=={version}\n" for name, version in records), "utf-8")
dated = ["--exclude-newer", as_of] if (as_of := os.environ.get("AS_OF")) else []
pip("install ComfyUI's requirements", "install", *dated, "-c", str(triple), "-r", str(TOOL / "requirements.txt"))
