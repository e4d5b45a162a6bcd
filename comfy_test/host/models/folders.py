"""The user's model folders, as read-only mounts and an index of their files."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.host.settings.data import read_yaml
from comfy_test.model.job import JobModel

EXTRA_PATHS = "extra_model_paths.yaml"
MAX_FILES = 200_000
MAX_MOUNTS = 500
_NO_MODELS = ("base_path", "is_default", "custom_nodes")
_FOLDER_OF = {"download_model_base": ""}
"""The Desktop app's name for a whole models folder."""
_ONE_FOLDER = {"unet": "diffusion_models", "clip": "text_encoders", "t2i_adapter": "controlnet"}
"""The folders that ComfyUI treats as one, because it lists the files of each pair together."""


@dataclass
class ModelIndex:
    """The model files that a lane gets, and the mounts that have them. The first file for a path wins."""

    mounts: dict[Path, str] = field(default_factory=dict)
    """The path in the lane of each mounted path of the host."""
    models: dict[str, JobModel] = field(default_factory=dict)

    def add(self, path: str, file: Path, root: Path, **known: str | None) -> None:
        """Add a model, and mount `root` if necessary. `file` is `root` or lies in it, and neither is a link."""
        if path in self.models:
            return
        root = next((parent for parent in root.parents if parent in self.mounts), root)
        mount = self.mounts.setdefault(root, f"/models/{len(self.mounts)}")
        inside = mount if file == root else f"{mount}/{file.relative_to(root).as_posix()}"
        self.models[path] = JobModel(path=path, file=inside, **known)
        if len(self.models) > MAX_FILES or len(self.mounts) > MAX_MOUNTS:
            raise ConfigError(
                f"--models names over {MAX_FILES:,} files, or links to over {MAX_MOUNTS} places. Name a smaller folder."
            )

    def lacking(self, paths: Iterable[str]) -> list[str]:
        """Return those of the paths for which ComfyUI would find no model in this index."""
        owned = set(map(_as_listed, self.models))
        return [path for path in paths if _as_listed(path) not in owned]

    def on_the_host(self) -> dict[str, Path]:
        """Return the host's file for each model in a mounted folder, by its path in the lane."""
        roots = {inside: outside for outside, inside in self.mounts.items()}
        places = ((model.file, model.file.split("/")) for model in self.models.values())
        return {
            file: roots[mount].joinpath(*parts[3:]) for file, parts in places if (mount := "/".join(parts[:3])) in roots
        }

    def copy(self) -> ModelIndex:
        """Return a copy that can be changed without changing this index."""
        return ModelIndex(dict(self.mounts), dict(self.models))


def _as_listed(path: str) -> str:
    folder, _, rest = path.partition("/")
    return f"{_ONE_FOLDER.get(folder, folder)}/{rest}"


def index_models(given: Sequence[Path]) -> ModelIndex:
    """Return the index of the models in the folders and YAML files that --models names."""
    model_index = ModelIndex()
    for into, folder in (pair for path in given for pair in _folders_in(path.expanduser().absolute())):
        _walk(model_index, into, folder.resolve(), folder.resolve(), ())
    return model_index


def _folders_in(path: Path) -> Iterator[tuple[str, Path]]:
    """Yield each model folder of one --models value, with its location under ComfyUI's models folder."""
    if path.is_file():
        yield from _named_by(path)
    elif not path.is_dir():
        raise ConfigError(f"--models names {path}, which is not a folder or a file.")
    else:
        folder = path / "models" if (path / "folder_paths.py").is_file() else path
        yield "", folder
        if (folder.parent / EXTRA_PATHS).is_file() and folder.name.lower() == "models":
            yield from _named_by(folder.parent / EXTRA_PATHS)


def _named_by(file: Path) -> Iterator[tuple[str, Path]]:
    """Yield the folders in an extra_model_paths.yaml. Like ComfyUI, this skips a folder that does not exist."""
    document = read_yaml(file) or {}
    sections = [section for section in document.values() if section] if isinstance(document, dict) else [None]
    for section in sections:
        if not isinstance(section, dict) or not all(isinstance(value, str) for value in section.values()):
            raise ConfigError(f"{file} is not laid out as ComfyUI's {EXTRA_PATHS}: sections of `kind: folders` lines.")
        base = file.parent / Path(os.path.expandvars(section.get("base_path", ""))).expanduser()
        for kind, lines in section.items():
            if kind not in _NO_MODELS and kind.replace("-", "_").replace(".", "_").isidentifier() and kind.strip("."):
                folders = (base / line.strip() for line in lines.splitlines() if line.strip())
                yield from ((_FOLDER_OF.get(kind, str(kind)), folder) for folder in folders if folder.is_dir())


def _walk(model_index: ModelIndex, into: str, folder: Path, root: Path, above: tuple[Path, ...]) -> None:
    """Add a folder's files to the index. A link's target is mounted too, or the link would be broken in the lane."""
    try:
        entries = sorted(folder.iterdir())
    except OSError as error:
        if above:  # An unreadable subfolder, such as lost+found, is skipped.
            return
        raise ConfigError(f"The model folder {folder} can't be read: {error.strerror}.") from None
    for entry in entries:
        path = f"{into}/{entry.name}".removeprefix("/")
        real = Path(os.path.realpath(entry)) if entry.is_symlink() else entry
        its_root = root if real.is_relative_to(root) else real
        if path.encode(errors="replace").decode() != path or entry.name == ".git":  # JSON can't hold such a name.
            continue
        if os.path.isfile(real):  # noqa: PTH113 - Unlike Path.is_file, this does not raise for an unreachable file.
            model_index.add(path, real, its_root)
        elif os.path.isdir(real) and not any(seen.is_relative_to(real) for seen in (*above, folder)):  # noqa: PTH112
            _walk(model_index, path, real, its_root, (*above, folder))
