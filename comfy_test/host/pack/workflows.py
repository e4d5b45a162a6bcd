"""Finds a pack's workflows, and selects those that run on a backend."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path, PurePosixPath
from urllib.parse import unquote

from comfy_test.analysis.source import PackSource
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.pack.embedded import OTHER_MEDIA, PICTURES, seems_to_hold_a_workflow
from comfy_test.host.pack.workflow_files import read_workflow
from comfy_test.model.config import Excluding, Selection, WorkflowConfig
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.golden import MANIFEST, backend_of
from comfy_test.model.lane import Backend
from comfy_test.model.workflow import Workflow

TEMPLATE_FOLDERS = ("example_workflows", "example", "examples", "workflow", "workflows")
_IN_ORDER = (*TEMPLATE_FOLDERS, *(f"{folder}/tests" for folder in TEMPLATE_FOLDERS))
_DEVELOPERS = frozenset({"test", "tests"})
_FOR_USERS = re.compile(r"example|sample|workflow|demo|tutorial|template|test|工作流|示例|(^|/)(docs?|wiki)(/|$)")
_SET_ASIDE = re.compile(r"screenshot|fixture|archive|backup|deprecated|legacy|(?<![a-z])old(?![a-z])")
_UNSAFE = re.compile(r'[<>:"/\\|?*\x00-\x1f]|[. ]+$|^\.+')
_RESERVED = re.compile(r"install|con|prn|aux|nul|(com|lpt)\d", re.IGNORECASE)
_NOT_NAMED = "--workflow names another"
_NOT_LISTED = "not in the config's list for {} lanes"


@dataclass(frozen=True)
class Discovered:
    """The workflows that were found in a pack, with findings about files that were skipped."""

    workflows: tuple[Workflow, ...]
    findings: tuple[Finding, ...] = ()


def templates_in(source: PackSource) -> list[str]:
    """Return the JSON files in ComfyUI's template folders and their `tests` subfolders, in order of priority."""
    candidates = [path for path in source.files if _is(path, ".json")]
    return [path for folder in _IN_ORDER for path in candidates if _folder(path).lower() == folder]


def workflows_under(folder: Path) -> list[Workflow]:
    """Return the workflows in the JSON files and pictures under a folder that the user named, at any depth."""
    paths = sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())
    return [
        found
        for path in paths
        if _is(path, ".json", *PICTURES) and (found := read_workflow(folder, path, promised=True))
    ]


def discover(source: PackSource, most_bytes: int | None = None) -> Discovered:
    """Find a pack's workflows: first in ComfyUI's template folders, then in other JSON files, then in pictures."""
    templates = templates_in(source)
    goldens = tuple(path.removesuffix(MANIFEST) for path in source.files if backend_of(path))
    others = [p for suffix in (".json", *PICTURES) for p in source.scanned if _is(p, suffix) and p not in templates]
    others = [path for path in others if not path.startswith(goldens)]
    found: dict[str, Workflow] = {}
    findings = []
    for path in templates:
        workflow = read_workflow(source.root, path, promised=True, most_bytes=most_bytes)
        if workflow is None:
            message = f"{path} is among the workflows but is not one, so it is skipped."
            hint = "ComfyUI offers every JSON file there as a template. Move it elsewhere."
            findings.append(finding("note", "workflow-not-run", message, hint, file=path))
        elif (first := found.setdefault(workflow.name, workflow)) is not workflow:
            message = f"{path} is skipped: {first.file} has the same name, and comes first."
            findings.append(finding("note", "workflow-not-run", message, "Rename one of them.", file=path))
    workflows = list(found.values())
    for path in others:
        workflow = read_workflow(source.root, path, promised=False, most_bytes=most_bytes)
        if workflow and not (workflow.is_blueprint or _is_offered(source, path)):
            workflow = workflow.model_copy(update={"incidental": True})
        if workflow and not (_is(path, *PICTURES) and any(_is_picture_of(workflow, other) for other in workflows)):
            workflows.append(workflow)
    names = {workflow.name for workflow in workflows}
    media = (path for path in source.scanned if _is(path, *OTHER_MEDIA) and Path(path).stem not in names)
    if unread := [path for path in media if seems_to_hold_a_workflow(source.root / path)]:
        message = f"A workflow is read only from JSON, PNG and WebP files, so it is skipped in {listed(unread)}."
        hint = "Open the file in ComfyUI, and save its workflow into example_workflows/."
        findings.append(finding("note", "workflow-not-run", message, hint, file=unread[0]))
    return Discovered(tuple(workflows), tuple(findings))


def _is_offered(source: PackSource, path: str) -> bool:
    """Return whether a file's folder, or a README that names it, shows that the author offers it as an example."""
    folder = _folder(path).lower()
    if folder == "." or (_FOR_USERS.search(folder) and not _SET_ASIDE.search(folder)):
        return True
    readmes = (source.text(file) for file in source.files if "/" not in file and file.lower().startswith("readme"))
    return any(path in unquote(text) for text in readmes)


@dataclass(frozen=True)
class Filters:
    """The user's choice among a pack's workflows, from --workflow and the variables."""

    only: tuple[str, ...] = ()
    """The names, paths or globs of the only workflows to execute."""
    consumer: bool = True
    developer: bool = True


def select(
    source: PackSource, discovered: Sequence[Workflow], config: WorkflowConfig, backend: Backend, filters: Filters
) -> tuple[Workflow, ...]:
    """Return the workflows of a run. Each one that the execution levels leave out has the reason in `excluded`."""
    index = _WorkflowIndex(source, discovered)
    if config.run is not None:
        index.keep_only(index.chosen(config.run))
    elif (files := (*config.files, *config.file)) and not any(_folder(w.file).lower() in _IN_ORDER for w in discovered):
        index.keep_only(index.chosen(files))
    lists = {"cpu": config.cpu, "cuda": config.gpu if config.cuda is None else config.cuda, "rocm": config.rocm}
    chosen = {name: index.chosen(selection) for name, selection in lists.items() if selection is not None}
    only = {path for name in filters.only for path in index.matching(name)}
    if backend in chosen:
        running = chosen[backend]
    elif config.run is not None and backend == "cpu":
        running = set(index.in_run) - chosen.get("cuda", set())
    else:
        running = set() if chosen else set(index.in_run)

    def excluded(workflow: Workflow) -> str | None:
        if only and workflow.file not in only:
            return _NOT_NAMED
        return None if workflow.file in running else _NOT_LISTED.format(backend)

    candidates = [w for w in index.in_run.values() if (filters.developer if _is_developers(w) else filters.consumer)]
    return tuple(
        workflow.model_copy(update={"name": name, "excluded": excluded(workflow)})
        for workflow, name in zip(candidates, _file_names(candidates), strict=True)
    )


def as_reported(workflow: Workflow) -> Workflow:
    """Return the workflow of a bug report under a fixed name, because its own name could be any text."""
    return Workflow(name="bug-report", file="bug-report.json", shape=workflow.shape, graph=workflow.graph)


def steps_to_include(backend: Backend) -> dict[str, str]:
    """Return the next step for each reason that `select` gives in `excluded`."""
    return {
        _NOT_NAMED: "Run again without --workflow.",
        _NOT_LISTED.format(backend): f"To run a workflow on this lane, add it to `{backend}` under [test.workflows].",
    }


def files_that_must_run(source: PackSource, known: Sequence[Workflow], names: Sequence[str]) -> set[str]:
    """Return the files that `must_run` names. `all` covers only the workflows that the author offers as runnable."""
    # A blueprint may lack the inputs that a user would connect, so it is required only by name.
    index = _WorkflowIndex(source, (w.model_copy(update={"incidental": True}) if w.is_blueprint else w for w in known))
    try:
        chosen = index.chosen(tuple(names))
    except ConfigError as error:
        existing = listed(sorted({workflow.name for workflow in known}), 30) or "none"
        raise ConfigError(f"`must_run` is wrong: {error} The pack's workflows: {existing}.") from None
    return {path for path in chosen if not index.in_run[path].incidental}


class _WorkflowIndex:
    """A pack's workflows by path. A workflow that the config names joins the run, wherever its file is."""

    def __init__(self, source: PackSource, discovered: Iterable[Workflow]) -> None:
        self._source = source
        self._known = {workflow.file: workflow for workflow in discovered}
        self.in_run = dict(self._known)

    def keep_only(self, paths: set[str]) -> None:
        self.in_run = {path: workflow for path, workflow in self.in_run.items() if path in paths}

    def chosen(self, selection: Selection) -> set[str]:
        names = [f"!{name}" for name in selection.exclude] if isinstance(selection, Excluding) else list(selection)
        names = [name.strip() for name in names if name.strip()]
        if [name.lower() for name in names] == ["none"]:
            return set()
        left_out = {self._path(name[1:]) for name in names if name.startswith("!")}
        named = {self.named(name) for name in names if not name.startswith("!") and name.lower() != "all"}
        if left_out or isinstance(selection, Excluding) or "all" in map(str.lower, names):
            return set(self.in_run) - left_out
        return named

    def matching(self, pattern: str) -> list[str]:
        """Return the workflows that match a name or a glob. A file's own name wins, whatever characters it has."""
        try:
            return [self.named(pattern)]
        except ConfigError:
            glob = _folded(pattern.strip().replace("\\", "/").removeprefix("./"))
            forms = {path: (path, PurePosixPath(path).name, each.name) for path, each in self.in_run.items()}
            if paths := [path for path in forms if any(fnmatchcase(_folded(form), glob) for form in forms[path])]:
                return paths
            raise

    def named(self, name: str) -> str:
        path = self._path(name)
        workflow = self._known.get(path) or read_workflow(self._source.root, path, promised=True)
        if workflow is None:
            raise ConfigError(f"'{name}' names {path}, which is not a workflow.")
        self.in_run[path] = workflow.model_copy(update={"incidental": False})
        return path

    def _path(self, name: str) -> str:
        spelled = name.strip().replace("\\", "/").removeprefix("./")
        forms = (spelled, f"{spelled}.json", *(spelled + suffix for suffix in PICTURES))
        with_folders = "/" in spelled
        for fold in (str, _folded):
            candidates = {fold(form) for form in forms}
            from_root = [path for path in self._source.files if fold(path) in candidates]
            by_ending = [
                path for path in self._known if any(f"/{fold(path)}".endswith(f"/{form}") for form in candidates)
            ]
            # A path is first tried from the pack's root. A bare name is first tried among the discovered workflows.
            if found := from_root + by_ending if with_folders else by_ending + from_root:
                return found[0]
        raise unknown_name("workflow", name, [w.file if with_folders else w.name for w in self._known.values()])


def _file_names(workflows: Sequence[Workflow]) -> list[str]:
    """Return a name for each workflow, such that their output files collide on no file system."""
    taken: set[str] = set()
    names = []
    for workflow in workflows:
        stem = _UNSAFE.sub("_", workflow.name.encode()[:150].decode(errors="ignore")) or "_"
        name, number = stem, 1
        while _RESERVED.fullmatch(name) or taken & (used := _names_used_by(name)):
            number += 1
            name = f"{stem}-{number}"
        taken |= used
        names.append(name)
    return names


def _names_used_by(name: str) -> set[str]:
    return {_folded(f"{name}{ending}") for ending in ("", "_console", "_executed")}


def _folded(name: str) -> str:
    """Return a name in a form that ignores case and Unicode composition.

    macOS may store `é` as two characters, where an editor types one.
    """
    return unicodedata.normalize("NFC", name).casefold()


def _is_picture_of(picture: Workflow, other: Workflow) -> bool:
    return picture.name == other.name or picture.graph == other.graph


def _is_developers(workflow: Workflow) -> bool:
    return not _DEVELOPERS.isdisjoint(_folder(workflow.file).lower().split("/"))


def _is(path: str, *suffixes: str) -> bool:
    # macOS writes a `._name` file beside each file that it copies to another kind of disk.
    return path.lower().endswith(suffixes) and not Path(path).name.startswith(".")


def _folder(path: str) -> str:
    return str(PurePosixPath(path).parent)
