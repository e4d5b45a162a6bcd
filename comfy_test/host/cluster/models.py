"""A Job's models: those on the pool's volume, and a few of the host's, which are sent."""

from __future__ import annotations

from comfy_test.errors import ConfigError
from comfy_test.executors.kubernetes.executor import KubernetesExecutor
from comfy_test.executors.kubernetes.manifest import MODELS, POOLS_MODELS
from comfy_test.host.archive import Member, archive_of
from comfy_test.host.journal import Journal
from comfy_test.host.models.folders import MAX_FILES, Shelf
from comfy_test.model.finding import counted
from comfy_test.model.job import JobModel

MOST_OF_THE_USERS = 4 * 2**30


def check_size(shelf: Shelf) -> None:
    if sum(file.stat().st_size for file in shelf.on_the_host().values()) > MOST_OF_THE_USERS:
        raise ConfigError(
            f"--models (COMFY_TEST_MODELS) names over {MOST_OF_THE_USERS >> 30} GiB, which is too much to send to "
            "each pod. Put the files on a volume, and name its claim under `models` in the pool file."
        )


def with_the_pools(shelf: Shelf, executor: KubernetesExecutor, journal: Journal) -> Shelf:
    paths = executor.files_under(POOLS_MODELS, MAX_FILES)
    if len(paths) > MAX_FILES:
        raise ConfigError(f"The pool's `models` has over {MAX_FILES:,} files. Name a folder of it with `sub_path`.")
    journal.step(f"The pool's volume has {counted(len(paths), 'model file')}")
    named = (path for path in paths if path.encode(errors="replace").decode() == path)  # JSON can't hold the others.
    pools = {path: JobModel(path=path, file=f"{POOLS_MODELS}/{path}") for path in named}
    return Shelf(dict(shelf.mounts), pools | shelf.models)


def send(shelf: Shelf, executor: KubernetesExecutor, journal: Journal) -> None:
    if files := shelf.on_the_host():
        journal.step(f"Sending {counted(len(files), 'model file')}")
    for inside, file in files.items():
        with archive_of([Member(inside.removeprefix(f"{MODELS}/"), file)]) as archive:
            executor.put("lane", MODELS, archive)
