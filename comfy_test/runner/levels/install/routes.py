"""Installs one pack the way a user's installer would: by git and pip, or as ComfyUI-Manager does."""

from __future__ import annotations

import re
import shlex
import shutil
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.analysis.requirements import (
    RequirementLine,
    all_requirements,
    as_manager_reads,
    names_other_indexes,
    read_requirements,
)
from comfy_test.analysis.source import PackSource
from comfy_test.model.config import InstallRoute
from comfy_test.model.finding import counted
from comfy_test.model.job import JobPack
from comfy_test.runner.levels.install.failures import explain_requirements, explain_script
from comfy_test.runner.session import Session
from comfy_test.runner.targets.base import CommandResult
from comfy_test.runner.verdict.evidence import Effect, Evidence

_MANAGER_NEVER_INSTALLS = ("torch", "torchvision", "torchaudio", "torchsde")
_MANAGER_NEVER_DOWNGRADES = ("transformers", "safetensors", "kornia")
_OPTIONS = re.compile(r"(^|\s)-")


@dataclass
class Installed:
    """The result of installing one pack."""

    findings: list[Evidence] = field(default_factory=list)
    usable: bool = True
    """Whether the pack's requirements were installed. If not, later steps would fail for the same reason."""


def install_pack(session: Session, pack: JobPack, route: InstallRoute) -> Installed:
    """Copy a pack into custom_nodes, install its requirements by `route`, and run its install.py."""
    source = PackSource(Path(session.job.places.packs, pack.name), set(pack.files) - set(pack.withheld))
    folder = session.job.places.custom_nodes / pack.folder
    for line in _manual_commands(pack):
        session.events.log(line, "install")
    shutil.copytree(source.root, folder, symlinks=True)
    for path in pack.withheld:
        (folder / path).unlink()
    for path in pack.submodules if pack.withheld else ():
        _remove_empty_folders(folder / path)

    every = all_requirements(source)
    session.target.distrusts_cache = names_other_indexes(every, session.job.env) or any(
        line.option not in ("-r", "-c") and (line.requirement is None or line.requirement.url) for line in every
    )
    installed = (_install_as_pip if route == "git" else _install_as_manager)(session, source, folder)
    if installed.usable and (folder / "install.py").is_file():
        comfyui = session.job.places.comfyui
        variables = {"COMFYUI_PATH": comfyui, "COMFYUI_FOLDERS_BASE_PATH": comfyui}
        variables["COMFY_ENV_CUDA_VERSION"] = session.job.cuda or "12.8"
        variables["COMFY_ENV_CACHE_DIR"] = f"{session.job.places.work}/comfy-env"
        outcome = session.target.run([session.target.python, "install.py"], folder, variables)
        installed.findings += filter(None, [explain_script(session, outcome)])
    return installed


def _manual_commands(pack: JobPack) -> list[str]:
    """Return log lines with the commands that a person would type, so that the install log serves as a guide."""
    fetch = ["git", "clone", "--recursive", pack.origin] if pack.origin else ["cp", "-r", f"/path/to/{pack.name}"]
    commands = (["cd", "ComfyUI/custom_nodes"], [*fetch, pack.folder], ["cd", pack.folder])
    lines = [f"$ {shlex.join(command)}" for command in commands]
    return [*lines[:2], f"(the lane gets a copy of its {counted(len(pack.files), 'file')} from the host)", lines[2]]


def _remove_empty_folders(folder: Path) -> None:
    for inner in sorted(folder.rglob("*"), reverse=True):
        if inner.is_dir() and not inner.is_symlink() and not any(inner.iterdir()):
            inner.rmdir()


def _install_as_pip(session: Session, source: PackSource, folder: Path) -> Installed:
    if read_requirements(source):
        outcome = session.target.install(["-r", "requirements.txt"], folder)
        if outcome.exit_code != 0:
            return Installed([explain_requirements(session, source, outcome)], usable=False)
    return Installed()


def _install_as_manager(session: Session, source: PackSource, folder: Path) -> Installed:
    """Install each line by itself, as one argument, up to the first failure. A line can undo an earlier one."""
    target, installed = session.target, Installed()
    present, whole = target.packages(), {line.line: line.text for line in read_requirements(source)}
    for line in as_manager_reads(source):
        if _manager_skips(line, present):
            session.events.log(f"ComfyUI-Manager skips this line: {line.text}", "install")
            continue
        trouble = _trouble_with(line, whole.get(line.line, ""))
        if trouble:  # uv accepts some of these arguments, but pip, which Manager uses, refuses them.
            outcome = target.run([target.python, *target.python_options, "-m", "pip", "install", line.text], folder)
        else:
            outcome = target.install([line.text], folder)
        failure = None if outcome.exit_code == 0 else explain_requirements(session, source, outcome)
        if trouble and outcome.exit_code is not None:
            failure = _line_fault(line, trouble, outcome)
        installed.findings += filter(None, [failure])
        if outcome.exit_code != 0:
            return Installed(installed.findings, usable=False)
    return installed


def _manager_skips(line: RequirementLine, present: Mapping[str, str]) -> bool:
    # Manager takes all text before the first version operator as the name.
    if _OPTIONS.search(re.split(r"[<>!~=]", line.text)[0]):
        return False
    version = present.get(line.name or "") if line.name in _MANAGER_NEVER_DOWNGRADES else None
    caps = [
        s for s in (line.requirement.specifier if line.requirement else ()) if s.operator in ("<", "<=", "==", "~=")
    ]
    downgrades = version is not None and any(not cap.contains(version, prereleases=True) for cap in caps)
    return line.name in _MANAGER_NEVER_INSTALLS or downgrades


def _trouble_with(line: RequirementLine, as_pip_reads: str) -> tuple[str, str] | None:
    """If Manager reads a line differently from `pip install -r`, return what it does and how to fix the line."""
    one_argument = "hands it to pip as one argument"
    if line.option == "-e":
        return one_argument, "Remove the `-e`."
    if line.option == "-r":
        return one_argument, "Put those requirements in this file."
    if _OPTIONS.search(line.text):
        return one_argument, "Remove the option. Name a wheel by its URL, or install the package from install.py."
    if line.text.endswith("\\"):
        return "does not join it to the next", "Write the requirement on one line, with no options."
    if re.search(r"[#&]subdirectory=", as_pip_reads):
        return "cuts it at the `#`, and so loses `subdirectory`", "Install the package from install.py."
    return None


def _line_fault(line: RequirementLine, trouble: tuple[str, str], outcome: CommandResult) -> Evidence:
    what, hint = trouble
    failed = outcome.exit_code != 0
    result = "pip then fails, and Manager installs nothing after it" if failed else "The line may not do what it says"
    message = f"ComfyUI-Manager reads `{line.text}` by itself, and {what}. {result}."
    effect: Effect = "stopped" if failed else "tolerated"
    detail = outcome.ending if failed else None
    return Evidence(
        "requirements-line-by-line", message, hint, detail=detail, file=line.file, line=line.line, effect=effect
    )
