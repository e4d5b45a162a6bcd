"""The list of a folder's files that a user who installs the pack would get."""

from __future__ import annotations

import os
import stat
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from comfy_test.analysis.source import WEIGHTS
from comfy_test.errors import ConfigError
from comfy_test.host.io.archive import Member
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import Git, GitError
from comfy_test.model.finding import Finding, finding, listed, size_text

MAX_FILES = 200_000
MAX_BYTES = 2 * 2**30
LOOSE_WEIGHTS_BYTES = 50 * 2**20

_EXECUTABLE, _LINK, _SUBMODULE = "100755", "120000", "160000"
_LFS_POINTER = b"version https://git-lfs.github.com/spec/"
_LFS_POINTER_SIZES = range(100, 400)


@dataclass(frozen=True)
class PackFiles:
    """The files of a pack that go into a lane, with findings about those that were left out."""

    members: tuple[Member, ...]
    tracked: Mapping[str, str]
    """The git mode of each tracked path, including those in submodules."""
    findings: tuple[Finding, ...]
    including: Callable[[tuple[str, ...]], PackFiles] | None = field(default=None, compare=False)
    """A function that lists the folder again with some ignored paths included. It is None for a run's stored copy."""

    @property
    def paths(self) -> tuple[str, ...]:
        """The paths that can be read: files, and links to files."""
        files = {member.name for member in self.members if member.content is not None}
        links = [member for member in self.members if member.link]
        linked = {m.name for m in links if _joined(m.name, str(m.link)) in files}
        return tuple(sorted(files | linked))

    @property
    def submodules(self) -> tuple[str, ...]:
        """The paths of the pack's git submodules."""
        return tuple(path for path, mode in self.tracked.items() if mode == _SUBMODULE)


def list_files(
    root: Path, git: Git, apart: Collection[Path] = (), max_bytes: int = MAX_BYTES, forced: tuple[str, ...] = ()
) -> PackFiles:
    """Return the files under `root` that git does not ignore.

    `apart` names comfy-test's own folders, such as a logs folder inside the pack. `forced` names paths that .gitignore
    doesn't hide, each with a slash at its end.
    """
    refusals = []
    try:
        tracked = _tracked(root, git)
    except GitError as error:
        tracked = {}
        message = f"git can't read the pack's repository, so it is taken as a plain folder with no commit: {error}."
        refusals.append(finding("note", "source-notice", message, "Run `git status` there, and do as it says."))
    walk = _Walk(root, git, tracked, apart, max_bytes, forced)
    try:
        members = tuple(walk.folder("", frozenset(), ignored=False))
    except OSError as error:
        raise ConfigError(
            f"{error.filename} can't be read: {error.strerror}. Fix that, or add it to .gitignore."
        ) from None
    return PackFiles(
        members, walk.tracked, (*refusals, *walk.findings()), partial(list_files, root, git, apart, max_bytes)
    )


def is_lfs_pointer(path: Path) -> bool:
    """Return whether a file is a Git LFS pointer. The file is always opened, so an unreadable one raises OSError."""
    with path.open("rb") as content:
        return path.stat().st_size in _LFS_POINTER_SIZES and content.read(len(_LFS_POINTER)) == _LFS_POINTER


def _tracked(root: Path, git: Git) -> dict[str, str]:
    if not any((folder / ".git").exists() for folder in (root, *root.parents)):
        return {}
    rows = git.read("ls-files", "-z", "--stage", cwd=root).split("\0")[:-1]
    tracked = {row.partition("\t")[2]: row[:6] for row in rows}
    for path in [path for path, mode in tracked.items() if mode == _SUBMODULE and (root / path / ".git").exists()]:
        with suppress(GitError):  # A copied submodule's .git file points to nothing. Its files still count.
            tracked |= {f"{path}/{inner}": mode for inner, mode in _tracked(root / path, git).items()}
    return tracked


def _real(path: Path) -> Path:
    """Return the real path. Unlike Path.resolve, this doesn't raise for a link that points to itself."""
    return Path(os.path.realpath(path))


def _joined(link: str, target: str) -> str:
    return Path(os.path.normpath(PurePosixPath(link).parent / target)).as_posix()


@dataclass
class _Walk:
    root: Path
    git: Git
    tracked: Mapping[str, str]
    apart: Collection[Path]
    max_bytes: int
    forced: tuple[str, ...]
    sizes: dict[str, int] = field(default_factory=dict)
    total: int = 0
    left_out: dict[str, list[str]] = field(default_factory=dict)
    pointers: list[str] = field(default_factory=list)

    def __post_init__(self) -> None:
        self._tracked_folders = {str(parent) for path in self.tracked for parent in PurePosixPath(path).parents}

    def folder(self, prefix: str, ignores: frozenset[str], ignored: bool) -> Iterator[Member]:
        here = self.root / prefix
        if not prefix or (here / ".git").exists():  # git does not look into another repository.
            managed = (here / ".git").exists() or bool(self.tracked)
            ignores = frozenset(prefix + name for name in _ignored_in(here, managed, self.git))
        for path in sorted(here.iterdir()):
            name = prefix + path.name
            if path.name in (".git", "__pycache__") or path in self.apart:
                continue
            is_link = path.is_symlink() or _real(path) != path  # The second test detects a Windows junction.
            is_folder = path.is_dir() and not is_link
            # As in git, what is tracked is never ignored, and nothing else comes back from an ignored folder.
            hidden = ignored or name in ignores
            if hidden and name not in self.tracked and name not in self._tracked_folders and not self._is_forced(name):
                continue
            if name.encode(errors="replace").decode() != name:
                self._leave_out("a name that is not UTF-8", ascii(name))
            elif is_link:
                yield from self._link(name, _real(path))
            elif is_folder and ((path / "pyvenv.cfg").exists() or (path / "conda-meta").is_dir()):
                self._leave_out("a Python environment", f"{name}/")
            elif is_folder:
                inside = list(self.folder(f"{name}/", ignores, hidden))
                # A clone has no empty folder, except that of a submodule.
                yield from [Member(name), *inside] if inside or name in self.tracked else []
            elif path.is_file():
                yield from self._file(name, path)

    def findings(self) -> Iterator[Finding]:
        for why, names in self.left_out.items():
            yield finding(
                "note",
                "files-left-out",
                f"Left out of the lane's copy, as {why}: {listed(names)}.",
                "Your users won't have it either. Add it to .gitignore to say so.",
                file=names[0],
            )
        if self.pointers:
            yield finding(
                "warning",
                "lfs-pointer",
                f"Git LFS pointers are in place of the real files: {listed(self.pointers)}.",
                "Run `git lfs pull` to test the content. Users without Git LFS get these pointers too.",
                file=self.pointers[0],
            )

    def _is_forced(self, name: str) -> bool:
        """Return whether a path is forced. A parent of a forced path counts, although its other files stay hidden."""
        return f"{name}/".startswith(self.forced) or any(path.startswith(f"{name}/") for path in self.forced)

    def _file(self, name: str, path: Path) -> Iterator[Member]:
        status, mode = path.stat(), self.tracked.get(name)
        if mode == _LINK:  # git on Windows writes a link as a file that holds its target.
            yield from self._link(name, _real(path.parent / path.read_text("utf-8", errors="replace")))
            return
        if mode is None and status.st_size > LOOSE_WEIGHTS_BYTES and name.lower().endswith(WEIGHTS):
            self._leave_out("large weights that git doesn't track", name)
            return
        self._count(name, status.st_size)
        # Every file is opened, so that an unreadable file gets its error message here.
        if is_lfs_pointer(path):
            self.pointers.append(name)
        # Users get git's executable bit. Windows has no such bit, and on some mounts every file has it.
        yield Member(name, path, executable=mode == _EXECUTABLE if mode else bool(status.st_mode & stat.S_IXUSR))

    def _link(self, name: str, target: Path) -> Iterator[Member]:
        if target.is_relative_to(self.root):
            yield Member(name, link=Path(os.path.relpath(target, (self.root / name).parent)).as_posix())
        else:
            self._leave_out("a link that leads out of the pack", name)

    def _leave_out(self, why: str, name: str) -> None:
        self.left_out.setdefault(why, []).append(name)

    def _count(self, name: str, size: int) -> None:
        self.sizes[name] = size
        self.total += size
        if len(self.sizes) > MAX_FILES:
            raise ConfigError(f"{self.root} has over {MAX_FILES:,} files. Add what is not the pack's to .gitignore.")
        if self.total > self.max_bytes:
            largest = sorted(self.sizes, key=self.sizes.__getitem__, reverse=True)[:3]
            raise ConfigError(
                f"{self.root} holds over {size_text(self.max_bytes)}; its largest files so far are "
                f"{listed(largest)}. Add what is not the pack's to .gitignore, or raise --max-pack-size."
            )


def _ignored_in(folder: Path, managed: bool, git: Git) -> list[str]:
    """Return what git ignores in a folder, by any .gitignore, info/exclude or the user's global file."""
    ask = ("ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
    with suppress(GitError):
        if managed:
            return [name.removesuffix("/") for name in git.read(*ask, cwd=folder).split("\0")[:-1]]
    with scratch_folder() as empty:  # git treats a plain folder as the work tree of an empty repository.
        git("init", "--quiet", "--bare", "--template=", cwd=empty)
        names = git.with_variables({"GIT_DIR": str(empty), "GIT_WORK_TREE": str(folder)}, *ask, cwd=folder)
    return [name.removesuffix("/") for name in names.split("\0")[:-1]]
