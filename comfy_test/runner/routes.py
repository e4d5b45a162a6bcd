"""Installs one pack the way a user's installer would: by git and pip, or as ComfyUI-Manager does."""

from __future__ import annotations

import shlex
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.analysis.requirements import RequirementLine, all_requirements, names_other_indexes, read_requirements
from comfy_test.analysis.source import PackSource
from comfy_test.model.config import InstallRoute
from comfy_test.model.finding import Finding, Severity, counted, finding
from comfy_test.model.job import JobPack
from comfy_test.runner.install_faults import explain_requirements, explain_script
from comfy_test.runner.session import Session

_MANAGER_NEVER_INSTALLS = ("torch", "torchvision", "torchaudio", "torchsde")
_MANAGER_NEVER_DOWNGRADES = ("transformers", "safetensors", "kornia")


@dataclass
class Installed:
    findings: list[Finding] = field(default_factory=list)
    usable: bool = True
    """Its requirements went in. Without them, what follows would only fail again for the same reason."""


def install_pack(session: Session, pack: JobPack, route: InstallRoute) -> Installed:
    source = PackSource(Path(session.job.places.packs, pack.name), set(pack.files) - set(pack.withheld))
    folder = session.job.places.custom_nodes / pack.folder
    for line in _by_hand(pack):
        session.events.log(line, "install")
    shutil.copytree(source.root, folder, symlinks=True)
    for path in pack.withheld:
        (folder / path).unlink()
    for path in pack.submodules if pack.withheld else ():
        _remove_empty_folders(folder / path)

    installed = Installed()
    lines = read_requirements(source)
    every = all_requirements(source)
    session.target.distrusts_cache = names_other_indexes(every, session.job.env) or any(
        line.option not in ("-r", "-c") and (line.requirement is None or line.requirement.url) for line in every
    )
    if route == "git":
        commands = [["-r", "requirements.txt"]] if lines else []
    else:
        installed.findings += _option_faults(lines)
        commands = list(_manager_commands(session, lines))
    for arguments in commands:
        if (outcome := session.target.install(arguments, folder)).exit_code != 0:
            return Installed([*installed.findings, explain_requirements(session, source, outcome)], usable=False)
    if (folder / "install.py").is_file():
        comfyui = session.job.places.comfyui
        variables = {"COMFYUI_PATH": comfyui, "COMFYUI_FOLDERS_BASE_PATH": comfyui}
        variables["COMFY_ENV_CUDA_VERSION"] = session.job.cuda or "12.8"
        variables["COMFY_ENV_CACHE_DIR"] = f"{session.job.places.work}/comfy-env"
        outcome = session.target.run([session.target.python, "install.py"], folder, variables)
        installed.findings += filter(None, [explain_script(session, outcome)])
    return installed


def _by_hand(pack: JobPack) -> list[str]:
    """What a person would type, so that the install log serves as a guide."""
    fetch = ["git", "clone", "--recursive", pack.origin] if pack.origin else ["cp", "-r", f"/path/to/{pack.name}"]
    commands = (["cd", "ComfyUI/custom_nodes"], [*fetch, pack.folder], ["cd", pack.folder])
    lines = [f"$ {shlex.join(command)}" for command in commands]
    return [*lines[:2], f"(the lane gets a copy of its {counted(len(pack.files), 'file')} from the host)", lines[2]]


def _remove_empty_folders(folder: Path) -> None:
    for inner in sorted(folder.rglob("*"), reverse=True):
        if inner.is_dir() and not inner.is_symlink() and not any(inner.iterdir()):
            inner.rmdir()


def _manager_commands(session: Session, lines: list[RequirementLine]) -> Iterator[list[str]]:
    """One install for each line, so a later line can undo an earlier one."""
    present = session.target.packages()
    for line in lines:
        version = present.get(line.name or "") if line.name in _MANAGER_NEVER_DOWNGRADES else None
        caps = [
            s for s in (line.requirement.specifier if line.requirement else ()) if s.operator in ("<", "<=", "==", "~=")
        ]
        downgrades = version is not None and any(not cap.contains(version, prereleases=True) for cap in caps)
        if line.name in _MANAGER_NEVER_INSTALLS or downgrades or line.option not in (None, "-e"):
            session.events.log(f"ComfyUI-Manager skips this line: {line.text}", "install")
        elif line.option:
            yield line.text.split(maxsplit=1)
        else:
            requirement, _, options = line.text.partition(" --")
            yield [requirement, *shlex.split(options and f"--{options}")]


def _option_faults(lines: list[RequirementLine]) -> Iterator[Finding]:
    for line in lines:
        if line.option:
            installs = line.option in ("-e", "-r")
            message = f"`{line.text}` is valid in a file, but ComfyUI-Manager installs line by line."
            if line.option == "-e":
                hint = "Older Managers hand it to pip as one argument, and fail. Drop the `-e`."
            elif installs:
                hint = "Manager skips it or fails on it, by version. Put those requirements in this file."
            else:
                hint = "Manager skips it or fails on it, by version. Put the option on the requirement's own line."
            severity: Severity = "error" if installs else "warning"
            yield finding(severity, "requirements-line-by-line", message, hint, file=line.file, line=line.line)
