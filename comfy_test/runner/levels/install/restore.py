"""Prepares a replay's environment: it restores the image's packages, and pins those that the pack installs."""

from __future__ import annotations

import os
from pathlib import Path, PurePosixPath

from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.source import PackSource
from comfy_test.runner.session import Session
from comfy_test.runner.targets.base import Target
from comfy_test.runner.targets.pins import TORCH_PACKAGES, Pins, requirements_file


def restore_packages(session: Session) -> None:
    """In a replay, restore the image's packages and pin the others to the versions in the lock."""
    job, target = session.job, session.target
    if not job.pins:
        return
    if job.pins_replace_image:
        _match_packages(session)
        return
    # A sweep that is repeated on another ComfyUI has pins, and keeps the packages of that ComfyUI's image.
    if job.image_packages and target.packages() != job.image_packages:
        session.events.step("restore the image's packages", chapter=True)
        set_packages(target, job.image_packages)
    requirements = session.source.text("requirements.txt") if "requirements.txt" in session.source.files else ""
    pins, present = Pins.of(job.pins, requirements), target.packages()
    to_come = Pins({name: version for name, version in pins.versions.items() if present.get(name) != version})
    # install.py gets no second try, so it is given only pins that the indexes can still meet.
    gone = to_come.versions.keys() - target.install_pins(to_come, "--dry-run").versions.keys()
    for pack in (job.pack, *job.peers):
        source = PackSource(Path(job.places.packs, pack.name), pack.files)
        if gone and (options := _index_options(source)):
            lacking = Pins({name: pins.versions[name] for name in sorted(gone)})
            gone -= target.install_pins(
                lacking, "--dry-run", "-r", requirements_file(options), cwd=source.root
            ).versions.keys()
    target.pins = Pins({name: version for name, version in pins.versions.items() if name not in gone}, pins.commits)


def _match_packages(session: Session) -> None:
    """Give the image's packages the pinned versions, and pin the others. A pin never adds a package by itself."""
    target, wanted = session.target, {name: package.version for name, package in session.job.pins.items()}
    present = target.packages()
    if other := {name: version for name, version in wanted.items() if present.get(name, version) != version}:
        session.events.step("match the reported packages", chapter=True)
        fixed = requirements_file([f"{name}=={present[name]}" for name in TORCH_PACKAGES if name in present])
        target.install_pins(Pins(other), "--deps", "--only-binary=:all:", "-c", fixed)
    present = target.packages()
    target.pins = Pins({name: version for name, version in wanted.items() if present.get(name, version) == version})


def _index_options(source: PackSource) -> list[str]:
    """Return the lines of the pack's requirements that say where packages come from."""
    options = []
    for line in all_requirements(source):
        if line.option in ("-f", "--find-links"):
            place = line.text.removeprefix(line.option).lstrip(" \t=")
            beside = PurePosixPath(line.file).parent / place  # Installers look beside the file first.
            options.append(f"--find-links {beside if os.path.exists(source.root / beside) else place}")  # noqa: PTH110
        elif line.option in ("-i", "--index-url", "--extra-index-url", "--no-index"):
            options.append(line.text)
    return options


def set_packages(target: Target, wanted: dict[str, str]) -> None:
    """Install and remove packages until the environment has exactly `wanted`, as far as the indexes allow."""
    present = target.packages()
    target.install_pins(Pins({name: version for name, version in wanted.items() if present.get(name) != version}))
    present = target.packages()
    # If a wanted version could not be installed, the version that is there may need the extra packages.
    if (extra := sorted(present.keys() - wanted.keys())) and wanted.items() <= present.items():
        target.uv(["uninstall", *extra])
