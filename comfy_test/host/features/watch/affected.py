"""The code that waits for a saved file, and decides how much of the run must be repeated.

Whatever failed last time always runs again, so a pass is valid for the whole pack. Files are polled, because mounts and
shared folders send no file system events.
"""

from __future__ import annotations

import posixpath
import re
import time
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from comfy_test.analysis.requirements import all_requirements
from comfy_test.errors import ConfigError
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import file_digest
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.routes import as_sent
from comfy_test.host.plan.plan import Plan
from comfy_test.host.request import Request
from comfy_test.host.settings.env import workspaces_folder
from comfy_test.model.finding import SETUP
from comfy_test.model.job import Change
from comfy_test.model.levels import LEVELS
from comfy_test.model.result import TestResult

_PROSE = re.compile(r"(readme|changelog|contributing|license)[\w.-]*\.md|(readme|license)(\.txt)?", re.IGNORECASE)
_INSTALL_FILES = re.compile(r"(.*/)?(install\.py|comfy-env(-root)?\.toml|(requirements|constraints)[^/]*\.txt)")
_SCRIPTS = (".js", ".mjs", ".css")
_PAGE_CODES = ("js-", "frontend-")
_ALWAYS_RUN = (SETUP, "coverage", "warnings", "custom")
_MAY_DIFFER = {"workflows": True, "cuda_workflows": True, "goldens": True, "sidecar": {"token"}, "pack": {"files"}}
Stamps = dict[str, object]

_POLL_SECONDS = 0.1
_IDLE_SHARE = 0.9
"""The share of time spent sleeping. One scan of a large pack is slow, so the pause after it is longer."""


@dataclass(frozen=True)
class Contents:
    """The plan, files and wheels that a lane was given."""

    plan: Plan
    files: dict[str, str | None]
    """The hash of each file, by path. A folder has None."""
    installed_from: frozenset[str]
    """The files and folders that the requirements name."""
    wheels: tuple[object, ...]

    @classmethod
    def of(cls, plan: Plan, pack: Checkout, wheels: tuple[object, ...] = ()) -> Contents:
        """Return the contents of a lane that gets this plan and this pack."""
        named = {
            posixpath.normpath(posixpath.join(folder, word))
            for line in all_requirements(pack.source)
            if line.requirement is None or line.requirement.url
            for word in re.findall(r"[^\s\"'=\[\]:@]+", re.sub(r"^-\w", "", line.text))
            for folder in ("", posixpath.dirname(line.file))
        }
        return cls(plan, {member.name: _hash(member) for member in pack.files.members}, frozenset(named), wheels)


def change_between(old: Contents, new: Contents, last: TestResult) -> Change | str:
    """Return what must run again in the same lane, or else the reason why a new lane is needed.

    `last` is the result of the run of `old`.
    """
    changed = [name for name, digest in new.files.items() if digest and old.files.get(name) != digest]
    removed = [name for name, digest in old.files.items() if name not in new.files or (digest and not new.files[name])]
    saved = {*changed, *(name for name in removed if old.files[name])}
    if reason := _why_install_again(old, new, last, saved):
        return reason
    workflows = new.plan.job.workflows
    saved = {name for name in saved if not _PROSE.fullmatch(name)}
    others = saved - {workflow.file for workflow in (*old.plan.job.workflows, *workflows)}
    failures = [found for found in last.findings if found.fails(new.plan.job.config.strict)]
    failures = [found for found in failures if found.level not in _ALWAYS_RUN]
    in_browser = [found for found in failures if LEVELS[found.level].on_workflows]
    files = {"changed": changed, "removed": removed, "scripts": sorted(others)}
    if not saved or any(not name.endswith(_SCRIPTS) for name in others):
        return Change(reach="code", **files)
    if any(found not in in_browser and found.level != "javascript" for found in failures):
        return Change(reach="code", **files)
    # A script may throw only once in a page, and an error from the page's load belongs to no workflow.
    if others or any(not found.workflow or found.code.startswith(_PAGE_CODES) for found in failures):
        return Change(reach="scripts", **files)
    unsettled = {found.workflow for found in failures} | {each.name for each in last.workflows if each.status == "fail"}
    again = [
        workflow.name
        for workflow in workflows
        if workflow.name in unsettled or workflow.file in saved or workflow not in old.plan.job.workflows
    ]
    return Change(reach="workflows", workflows=again, **files)


def _why_install_again(old: Contents, new: Contents, last: TestResult, saved: Collection[str]) -> str | None:
    install = next((level for level in last.level_results if level.name == "install"), None)
    if last.reason:
        return "the last run was broken"
    if install is None or install.status == "failed":
        return "the install has not passed"
    if any(found.code == "pip-at-import" for found in last.findings):
        return "the pack ran pip as it loaded"
    if any(LEVELS[name].spoils_lane for name in old.plan.job.levels):
        return "generated graphs and other packs may leave anything in a lane"
    planned = {found.code for found in old.plan.findings}
    if any(f.level == SETUP and f.code not in planned and f.fails(old.plan.job.config.strict) for f in last.findings):
        return "the last lane failed during its setup"
    if _settings(old) != _settings(new):
        return "the settings have changed"
    named = old.installed_from | new.installed_from
    for name in sorted(saved):
        if _INSTALL_FILES.fullmatch(name) or named & {name, *map(str, PurePosixPath(name).parents)}:
            return f"{name} has changed"
    return None


def _settings(contents: Contents) -> tuple[object, ...]:
    plan = contents.plan
    return plan.job.model_dump(exclude=_MAY_DIFFER), plan.spec, plan.models, contents.wheels  # type: ignore[arg-type]


def _hash(member: Member) -> str | None:
    if not isinstance(member.content, Path):
        return member.link and f"-> {member.link}"
    return f"{file_digest(member.content)} {member.executable}"


def stamps_of(request: Request) -> Stamps:
    """Return the modification time, size and mode of every file whose save starts a run."""
    root = Path(request.pack).expanduser().resolve()
    apart = [request.logs.resolve(), workspaces_folder().resolve()]
    try:
        listed = Checkout(root.name, root, list_files(root, Git(request.sources), apart, request.max_pack_bytes))
        members = as_sent(listed, "registry" if "registry" in request.install_as else "git").files.members
        files = [m.content for m in members if isinstance(m.content, Path) and not _PROSE.fullmatch(m.name)]
        if request.config:  # Workflows are also looked for beside the config.
            files += [request.config, *request.config.parent.glob("*/*.json")]
        return {**stamps_in(files), **{m.name: m.link for m in members if m.link}, **wheel_stamps(request)}
    except (ConfigError, OSError) as error:  # The next run reports this error, once.
        return {"": str(error)}


def wheel_stamps(request: Request) -> Stamps:
    """Return the stamps of the files in the folder of local wheels."""
    return stamps_in(sorted(request.local_wheels.glob("*")) if request.local_wheels else [])


def stamps_in(files: list[Path]) -> Stamps:
    """Return a stamp for each file, which changes when the file is saved."""
    statuses = ((file, file.stat()) for file in files)
    return {str(file): (status.st_mtime_ns, status.st_size, status.st_mode, status.st_ino) for file, status in statuses}


def next_save(request: Request, seen: Stamps) -> Stamps:
    """Wait until the files differ from `seen`, and return their stamps.

    Two scans in a row must agree, because an editor or git writes in several steps.
    """
    last = seen
    while True:
        began = time.monotonic()
        now = stamps_of(request)
        if now == last != seen:
            return now
        pause = (time.monotonic() - began) * _IDLE_SHARE / (1 - _IDLE_SHARE) if now == seen else 0
        time.sleep(max(_POLL_SECONDS, pause))
        last = now
