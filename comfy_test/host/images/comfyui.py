"""The ComfyUI that a lane gets: a commit from a remote or a git folder, or the files of a plain folder."""

from __future__ import annotations

import hashlib
import json
import re
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from datetime import date, datetime, timedelta, timezone
from pathlib import Path

from filelock import FileLock

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.images.git_store import fetch_into, known_refs
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import short_digest
from comfy_test.host.io.git import Git, GitError
from comfy_test.host.io.journal import Journal
from comfy_test.host.settings.env import in_ci
from comfy_test.host.settings.sources import Sources, cache_folder, setting, without_credentials
from comfy_test.model.stored import replacing

LATEST = "latest"
UNDATED = "none"
RECHECK = timedelta(days=1)
RECENT = timedelta(days=30)
"""The age up to which a commit gets today's packages, as its users do. Such commits share their packages."""

_SHA = re.compile(r"[0-9a-f]{40}")
_URL = re.compile(r"\w+://|[\w.-]+@[\w.-]+:")
# In a ComfyUI that has been used, these paths have the user's files. Only the files that ComfyUI ships go into a lane.
_USERS_OWN = re.compile(
    r"(temp|user)(/|$)|extra_model_paths\.yaml$|output/(?!_output_images_will_be_put_here$)|input/(?!example\.png$)"
    r"|custom_nodes/(?!websocket_image_save\.py$|example_node\.py\.example$)"
    r"|models/(?!configs/[^/]+\.yaml$|[^/]+/?$|[^/]+/put_[^/]+$)|(.*/)?(__pycache__|\.git)(/|$)"
)


class UnreachableError(BrokenError):
    """ComfyUI's repository can't be reached or read."""

    def __init__(self, repo: str, cause: GitError) -> None:
        self.cause = str(cause)
        super().__init__(
            f"ComfyUI can't be fetched from {without_credentials(repo)}: {cause}. "
            f"Set {setting('comfyui_repo')} to a URL or folder that this machine can read."
        )


@dataclass(frozen=True)
class ComfyUI:
    """One version of ComfyUI on this machine, ready to be copied into an image."""

    source: str
    """The repository's URL or folder, as shown to the user."""
    folder: Path
    """A git repository that has `commit`, or the folder of ComfyUI's files if there is no commit."""
    identity: str
    commit: str | None
    day: date | None
    as_of: date | None
    """The day before which the releases of ComfyUI's requirements must have been published."""
    requirements: bytes
    is_bundle: bool = False
    """Whether `folder` is a whole portable bundle."""
    stand_in: bool = False
    """Whether an older ComfyUI commit is used because the requested branch could not be looked up."""


def find_comfyui(repo: str, ref: str, sources: Sources, git: Git, journal: Journal, refresh: bool) -> ComfyUI:
    """Return ComfyUI at `ref`, from a URL, a git folder or a plain folder."""
    ref = ref.lower() if _SHA.fullmatch(ref.lower()) else ref
    folder = folder_of(repo)
    if folder is None:
        folder, commit, checked = _fetched(repo, ref, git, journal, refresh or (in_ci() and can_move(ref)))
        found = at_commit(without_credentials(repo), folder, commit, sources, git)
        if checked or not can_move(ref):
            return found
        require_recent(found.day, ref)
        return replace(found, stand_in=True)
    if is_repository(folder):
        return at_commit(str(folder), folder, local_commit(folder, ref, git), sources, git)
    return _plain(folder, ref, sources, journal)


def require_recent(day: date | None, ref: str) -> None:
    """Raise BrokenError if a ComfyUI is too old to replace a branch that can't be looked up.

    A verdict on an old ComfyUI would not be valid for today's ComfyUI.
    """
    if day is None or date.today() - day > RECENT:
        raise BrokenError(
            f"ComfyUI '{ref}' can't be looked up, and the local copy is too old to use instead ({day or 'undated'}). "
            f"Restore the connection, set {setting('comfyui_repo')}, or name its commit with --comfyui-version."
        )


def can_move(ref: str) -> bool:
    """Return whether a ref is `latest` or a branch, and not a commit or a release's tag."""
    return not (_SHA.fullmatch(ref) or re.match(r"v?\d+\.\d", ref))


def folder_of(repo: str) -> Path | None:
    """Return the local folder that `repo` names, or None if it is a URL."""
    if _URL.match(repo):
        return None
    folder = Path(repo).expanduser().resolve()
    if not folder.is_dir():
        raise BrokenError(f"There is no folder {folder}. Set {setting('comfyui_repo')} to a URL or a ComfyUI folder.")
    return folder


def is_repository(folder: Path) -> bool:
    """Return whether a folder is a git repository, with or without a work tree."""
    return (folder / ".git").exists() or (folder / "objects").is_dir()


@contextmanager
def files_of(comfyui: ComfyUI, git: Git, journal: Journal) -> Iterator[list[Member]]:
    """Yield the files of a ComfyUI that go into a lane. A commit is checked out into a temporary folder."""
    if comfyui.is_bundle:
        paths = sorted(comfyui.folder.rglob("*"))
        yield [Member(path.relative_to(comfyui.folder).as_posix(), path if path.is_file() else None) for path in paths]
        return
    if comfyui.commit is None:
        yield shipped_in(comfyui.folder)
        return
    with tempfile.TemporaryDirectory() as scratch:
        tree = Path(scratch, "tree")
        tree.mkdir()
        # git gets a separate index and work tree, so that the user's repository is not changed.
        apart = {"GIT_INDEX_FILE": str(Path(scratch, "index")), "GIT_WORK_TREE": str(tree)}
        git.with_variables(apart, "read-tree", comfyui.commit, cwd=comfyui.folder)
        try:
            git.with_variables(apart, "checkout-index", "--all", cwd=comfyui.folder)
        except GitError as error:  # git writes every file that it can. The boot shows whether that is enough.
            journal.note(
                "source-notice",
                f"{comfyui.source} lacks some files of commit {comfyui.commit[:8]}, and so will the lane: {error}.",
                "Use a complete clone if a workflow needs them.",
            )
        # git keeps no empty folder, and ComfyUI doesn't boot without this one.
        (tree / "custom_nodes").mkdir(exist_ok=True)
        yield shipped_in(tree)


def _plain(folder: Path, ref: str, sources: Sources, journal: Journal) -> ComfyUI:
    if not ((folder / "main.py").is_file() and (folder / "requirements.txt").is_file()):
        raise ConfigError(
            f"{folder} is not ComfyUI: it lacks main.py or requirements.txt. See {setting('comfyui_repo')}."
        )
    if ref != LATEST:
        journal.note(
            "config-no-effect",
            f"ComfyUI version '{ref}' has no effect: {folder} is a plain folder, and is used as it is.",
            f"Set {setting('comfyui_repo')} to a git folder or URL to choose versions.",
        )
    digest = hashlib.sha256()
    for member in shipped_in(folder):
        content = member.content.read_bytes() if isinstance(member.content, Path) else b""
        digest.update(f"{member.name}\0{len(content)}\0".encode(errors="replace") + content)
    day = _day_set(sources)
    as_of = day and day + timedelta(days=2)
    return ComfyUI(
        str(folder), folder, digest.hexdigest(), None, day, as_of, (folder / "requirements.txt").read_bytes()
    )


def at_commit(source: str, folder: Path, commit: str, sources: Sources, git: Git) -> ComfyUI:
    """Return the ComfyUI at a commit of a local repository."""
    try:
        made = datetime.fromtimestamp(int(git("show", "-s", "--format=%ct", commit, cwd=folder)), timezone.utc)
        requirements = git("show", f"{commit}:requirements.txt", cwd=folder).encode() + b"\n"
    except GitError as error:
        raise ConfigError(f"{source} at {commit[:8]} is not ComfyUI: {error}. See {setting('comfyui_repo')}.") from None
    # --comfyui-date may be set permanently for a plain folder. A commit has its own date, which is used instead.
    dated = not _undated(sources) and datetime.now(timezone.utc) - made > RECENT
    as_of = made.date() + timedelta(days=2) if dated else None
    return ComfyUI(source, folder, commit, commit, made.date(), as_of, requirements)


def _undated(sources: Sources) -> bool:
    return (sources.comfyui_date or "").strip().lower() == UNDATED


def _day_set(sources: Sources) -> date | None:
    if not sources.comfyui_date or _undated(sources):
        return None
    try:
        return date.fromisoformat(sources.comfyui_date.strip())
    except ValueError:
        raise ConfigError(
            f"{setting('comfyui_date')} is '{sources.comfyui_date}'; write it as YYYY-MM-DD, or '{UNDATED}'."
        ) from None


def local_commit(folder: Path, ref: str, git: Git) -> str:
    """Return the commit that a ref names in a local repository."""
    try:
        git("rev-parse", "--git-dir", cwd=folder)
    except GitError as error:
        raise UnreachableError(str(folder), error) from None
    for name in ["HEAD"] if ref == LATEST else [ref, f"v{ref}", f"origin/{ref}"]:
        try:
            return git("rev-parse", "--verify", "--end-of-options", f"{name}^{{commit}}", cwd=folder)
        except GitError:
            continue
    raise ConfigError(f"{folder} has no ComfyUI version '{ref}'. Name a tag, a branch or a commit that it has.")


def _fetched(url: str, ref: str, git: Git, journal: Journal, refresh: bool) -> tuple[Path, str, bool]:
    """Fetch a ref into the cache's shallow copy of the remote, which remembers each ref's last commit.

    Return that copy, the commit, and False if the remote was asked and did not answer.
    """
    store = cache_folder() / "comfyui" / short_digest(url.encode())
    store.mkdir(parents=True, exist_ok=True)
    notes = store / "resolved.json"
    with FileLock(store / "lock"):
        known = known_refs(notes, ref, git)
        commit, checked = known.get(ref, (None, 0))
        if commit and (commit == ref or (not refresh and time.time() - checked < RECHECK.total_seconds())):
            if can_move(ref):
                age = f"{(time.time() - checked) / 3600:.1f} hours ago"
                journal.step(f"ComfyUI {ref} is {commit[:8]}, as looked up {age}; --refresh asks again")
            return store, commit, True
        journal.step(f"Looking up ComfyUI {ref} at {without_credentials(url)}")
        try:
            commit = _fetch(store, url, ref, git)
        except GitError as error:
            if commit is None or ref == LATEST:
                raise UnreachableError(url, error) from None
            journal.note(
                "source-notice",
                f"ComfyUI '{ref}' can't be checked ({error}). Using {commit[:8]}, which it named when last checked.",
                f"Restore the connection, or set {setting('comfyui_repo')}.",
            )
            return store, commit, False
        with replacing(notes) as draft:
            draft.write_text(json.dumps({"schema": 1, "refs": {**known, ref: (commit, time.time())}}), "utf-8")
    return store, commit, True


def _fetch(store: Path, url: str, ref: str, git: Git) -> str:
    names = ["HEAD"] if ref == LATEST else [f"refs/tags/{ref}", f"refs/heads/{ref}", f"refs/tags/v{ref}"]
    listed = {line.split("\t")[1] for line in git("ls-remote", "--", url, *names).splitlines()}
    spec = ref if _SHA.fullmatch(ref) else next((name for name in names if name in listed), None)
    no_such_version = ConfigError(
        f"{without_credentials(url)} has no ComfyUI version '{ref}'. Name a tag, a branch or a full commit SHA."
    )
    if spec is None:
        raise no_such_version
    try:
        return fetch_into(store, url, spec, git)
    except GitError as error:
        if spec == ref and not error.unreachable:
            raise no_such_version from None
        raise


def shipped_in(folder: Path, prefix: str = "") -> list[Member]:
    """Return the files in a ComfyUI folder, without the user's own files and Python environments."""
    members = []
    for path in sorted(folder.iterdir()):
        name = prefix + path.name
        if _USERS_OWN.match(name) or (path / "pyvenv.cfg").exists() or (path / "conda-meta").exists():
            continue
        if path.is_dir():
            members.append(Member(name))
            if not path.is_symlink():
                members += shipped_in(path, f"{name}/")
        elif path.is_file():
            members.append(Member(name, path))
    return members
