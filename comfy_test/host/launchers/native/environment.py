"""The cached base that a native lane is copied from.

The base has an image's stages as folders, in the same order and with the same keys. For a portable lane on Windows, it
is the release's bundle, with its own Python and ComfyUI.
"""

from __future__ import annotations

import json
import platform
import re
import shutil
import sys
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from comfy_test.host.images.build import ASK_BUILD
from comfy_test.host.images.catalogue import ImageRecord, LocalImage
from comfy_test.host.images.chain import chain_on
from comfy_test.host.images.choose import Images, accept_stand_in, comfyui_for, inputs_of, newest_match
from comfy_test.host.images.comfyui import LATEST, UnreachableError, files_of
from comfy_test.host.images.portable import find_bundle
from comfy_test.host.images.releases import require_releases, resolved
from comfy_test.host.images.spec import ImageSpec
from comfy_test.host.images.stages import Stage
from comfy_test.host.io.archive import Member
from comfy_test.host.io.git import Git
from comfy_test.host.io.journal import Journal
from comfy_test.host.launchers.native import store
from comfy_test.host.launchers.native.commands import UV, Commands, python_in, record_baseline
from comfy_test.host.launchers.native.store import find_python, identity_of, runner_on
from comfy_test.host.settings.data import ROOT
from comfy_test.host.settings.sources import cache_folder
from comfy_test.model.lock import LockedImage, LockedImages

RECIPE = "native"
"""The recipe in a native run's lock. No image has it, so a replay builds an image from the lock's inputs."""
BASELINE, BUILD_LOG = "baseline.json", "build.log"
_RECORD = "record.json"
_PARTS = ("python_embeded", "ComfyUI")
_PYTHON = Path("python_embeded/python.exe")


@dataclass(frozen=True)
class Base:
    """The cached folders and Pythons from which a native lane's workspace is made."""

    images: Images
    parts: tuple[Path, ...]
    """The folders that are copied into a workspace."""
    python: Path
    """The path of the pack's Python, relative to the workspace."""
    records: Path
    """The folder with the baseline and the log of the build."""
    runner: Path


def base_for(spec: ImageSpec, git: Git, journal: Journal) -> Base:
    """Return the base of a native lane, and build the parts that are not cached."""
    spec = replace(spec, debian_packages=(), cuda_toolkit=False, on_the_host=True)
    spec = replace(spec, sources=replace(spec.sources, base_image=None, debian_mirror=None))
    asked, spec = spec, resolved(spec, journal)
    commands = Commands(cache_folder(), spec.sources, journal)
    python = find_python(spec.python_version, commands, journal)
    try:
        comfyui = comfyui_for(spec, git, journal)
    except UnreachableError as error:
        if (local := newest_match(_local(), asked)) is None:
            raise
        accept_stand_in(spec, error, local, journal)
        record, tag, stand_in = local.record, local.tag, True
    else:
        chain = chain_on(f"{sys.platform} {platform.machine()} {identity_of(python)}", spec, comfyui)
        *_, torch, requirements, lane = chain.stages
        record, tag, stand_in = chain.record, lane.tag, comfyui.stand_in

        def make_environment(folder: Path) -> None:
            require_releases(spec, ("torch", "requirements"), journal)
            _install(python, torch, requirements, Commands(folder, spec.sources, journal), journal)

        def make_lane(folder: Path) -> None:
            _add_comfyui(lane, record, Commands(folder, spec.sources, journal), git, journal)

        store.stored(requirements.tag, make_environment, journal)
        store.stored(lane.tag, make_lane, journal)
    folder = store.folder_of(tag)
    record = ImageRecord.model_validate_json((folder / _RECORD).read_bytes())
    parts = (store.folder_of(record.requirements) / "venv", folder / "ComfyUI")
    images = replace(described(folder, record, spec), stand_in=stand_in)
    return Base(images, parts, python_in(Path("venv")), folder, runner_on(python, commands, journal))


def described(folder: Path, record: ImageRecord, spec: ImageSpec) -> Images:
    """Return a description of a cached folder as an image, for the results and the lock."""
    name = f"{RECIPE}/{folder.name}"
    architecture = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine().lower())
    locked = LockedImage(tag=name, id=folder.name.rpartition("-")[2], recipe=RECIPE)
    return Images(LockedImages(lane=locked, inputs=inputs_of(spec, record, architecture)), record)


def lay_out(members: Iterable[Member], folder: Path) -> None:
    """Create a folder, and copy the members into it."""
    folder.mkdir()
    for member in members:
        if isinstance(member.content, Path):
            shutil.copyfile(member.content, folder / member.name)
        else:
            (folder / member.name).mkdir()


def _local() -> list[LocalImage]:
    records = {f: ImageRecord.model_validate_json((f / _RECORD).read_bytes()) for f in store.folders_of("lane")}
    whole = (each for each in records.items() if store.is_whole(store.folder_of(each[1].requirements)))
    return [LocalImage(f"{RECIPE}/{folder.name}", record, int(folder.stat().st_mtime)) for folder, record in whole]


def _install(python: Path, torch: Stage, requirements: Stage, commands: Commands, journal: Journal) -> None:
    """Install torch and ComfyUI's requirements, as torch.Dockerfile and requirements.Dockerfile do."""
    folder, size = commands.folder, torch.size_gb + requirements.size_gb
    store.require_room(folder, size, "CACHE_DIR")
    journal.step(f"Making the lane's environment, once. It takes about {size:.1f} GB in {folder.parent}")
    commands.env |= {name: value for name, value in torch.args.items() if value and name.startswith("UV_")}
    commands.run("create the environment", UV, "venv", "--seed", "--relocatable", "--python", python, "venv")
    commands.env["VIRTUAL_ENV"] = str(folder / "venv")

    chapter, triple = "install torch", str(torch.args["TRIPLE"]).split()
    if index := torch.args["TORCH_INDEX"]:
        only, builds = {"UV_DEFAULT_INDEX": index}, str(torch.args["FROM_TORCH_INDEX"]).split()
        commands.run(chapter, UV, "pip", "install", "--no-deps", *builds, env=only, settings=["torch_index"])
    commands.run(chapter, UV, "pip", "install", *triple, settings=["package_index"])
    commands.run(chapter, python_in(folder / "venv"), "-I", ROOT / "dockerfiles/check_torch.py")
    commands.run(chapter, UV, "pip", "uninstall", "numpy", "pillow")

    journal.step("Installing ComfyUI's requirements")
    _, installed = commands.attempt(UV, "pip", "freeze")
    pinned = [f"{line}\n" for line in installed if re.match(r"torch(vision|audio)?==", line)]
    (folder / "triple.txt").write_text("".join(pinned), "utf-8")
    (folder / "requirements.txt").write_bytes(requirements.files["requirements.txt"])
    dated = (requirements.args["DATE_OPTIONS"] or "").split()
    install = ["pip", "install", *dated, "-c", "triple.txt", "-r", "requirements.txt"]
    commands.run("install ComfyUI's requirements", UV, *install, settings=["package_index"])
    (folder / BUILD_LOG).write_text("".join(f"{line}\n" for line in commands.record), "utf-8")


def _add_comfyui(lane: Stage, record: ImageRecord, commands: Commands, git: Git, journal: Journal) -> None:
    assert lane.comfyui is not None
    folder, environment = commands.folder, store.folder_of(record.requirements)
    journal.step("Booting ComfyUI with no pack, once")
    with files_of(lane.comfyui, git, journal) as members:
        lay_out(members, folder / "ComfyUI")
    record_baseline(python_in(environment / "venv"), folder / "ComfyUI", folder / BASELINE, commands, journal)
    shutil.copyfile(environment / BUILD_LOG, folder / BUILD_LOG)
    reply = commands.run("ask torch for its build", python_in(environment / "venv"), "-I", "-c", ASK_BUILD)
    record = record.model_copy(update={"torch_build": reply[-1]})
    (folder / _RECORD).write_text(record.model_dump_json(), "utf-8")


def bundle_for(spec: ImageSpec, journal: Journal) -> Base:
    """Return the base of a native portable lane, which is made from the release's bundle."""
    bundle = find_bundle(spec.portable_version, spec.sources, journal, spec.refresh)
    commands = Commands(cache_folder(), spec.sources, journal)

    def make(folder: Path) -> None:
        journal.step("Booting the bundle with no pack, once")
        for part in _PARTS:
            store.copy(bundle.folder / part, folder / part, commands)
        record_baseline(folder / _PYTHON, folder / "ComfyUI", folder / BASELINE, commands, journal)
        (folder / BUILD_LOG).write_text(f"## unpack the portable bundle\n{bundle.source}\n", "utf-8")

    folder = store.stored(f"portable:{bundle.identity[:16]}", make, journal)
    record = ImageRecord(
        recipe=RECIPE,
        torch_build=spec.lane.torch_build,
        torch=LATEST,
        python=None,
        sources={},
        comfyui_source=bundle.source,
        comfyui_commit=None,
        comfyui_date=None,
        comfyui_hash=bundle.identity,
        base=folder.name,
        requirements=folder.name,
    )
    # The bundle's Python can't make a venv, so the runner gets another of its version.
    version = ".".join(json.loads((folder / BASELINE).read_bytes())["python"].split(".")[:2])
    runner = runner_on(find_python(version, commands, journal), commands, journal)
    return Base(described(folder, record, spec), tuple(folder / part for part in _PARTS), _PYTHON, folder, runner)
