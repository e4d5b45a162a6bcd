"""The files that go into each container's inbox: comfy-test's own code, the job and the packs."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from functools import cache
from pathlib import Path, PurePosixPath

from comfy_test.executors.base import Egress
from comfy_test.host.io.archive import Member
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.settings.data import PACKAGE
from comfy_test.model.job import Job, SidecarJob
from comfy_test.model.signing import signed

INBOX = "/inbox"
_LANE_USER = 1000


def for_lane(job: Job, packs: Sequence[Checkout], wheels: Path | None) -> Iterator[Member]:
    """Yield the files for the lane: the runner's code, the packs, the local wheels and the job."""
    yield from code_of("runner", "analysis", "comfyui", "model")
    for pack in packs:
        yield Member(f"packs/{pack.name}", owner=_LANE_USER)
        yield from (member.under(f"packs/{pack.name}", _LANE_USER) for member in pack.files.members)
    if (
        downloads := job.places.download_cache
    ):  # A new volume belongs to root, so the lane's user must be made its owner.
        yield Member(PurePosixPath(downloads).name, owner=_LANE_USER)
    if wheels:
        yield Member("wheels")
        yield from (Member(f"wheels/{file.name}", file) for file in sorted(wheels.iterdir()) if file.is_file())
    # The runner deletes the job, which holds the keys, before any of the pack's code runs.
    yield Member("job.json", job.model_dump_json().encode(), owner=_LANE_USER)
    yield Member("start", b"comfy_test.runner\n")


def for_round(job: Job, pack: Checkout, number: int) -> Iterator[Member]:
    """Yield the changed files and the job for one round of --watch.

    The pack's code may be running by now, so the job is signed and has no keys.
    """
    assert job.change is not None
    changed, folder = set(job.change.changed), f"{PurePosixPath(job.places.rounds).name}/{number}"
    yield from (member.under(f"{folder}/files", _LANE_USER) for member in pack.files.members if member.name in changed)
    text = signed(f"{job.signing_key}/round/{number}", job.without_keys().model_dump_json().encode())
    yield Member(f"{folder}/job.json", text, owner=_LANE_USER)
    yield Member(f"{folder}/start", b"", owner=_LANE_USER)


def for_sidecar(job: SidecarJob) -> Iterator[Member]:
    """Yield the files for the sidecar: its code and its job."""
    yield from code_of("sidecar", "model")
    yield Member("job.json", job.model_dump_json().encode())
    yield Member("start", b"comfy_test.sidecar\n")


def for_guard(egress: Egress) -> Iterator[Member]:
    """Yield the guard's files on Kubernetes. The proxy's login must stay out of the Job, which others can read."""
    yield Member("code/guard.py", PACKAGE / "executors/guard.py")
    yield Member("job.json", egress.as_json().encode())
    yield Member("start", b"guard\n")


@cache
def code_of(*packages: str) -> tuple[Member, ...]:
    """Return the top-level modules of comfy-test and the files of the named subpackages. A sweep reads them once."""
    files = [*PACKAGE.glob("*.py"), *(file for package in packages for file in (PACKAGE / package).rglob("*"))]
    return tuple(
        Member(f"code/comfy_test/{file.relative_to(PACKAGE).as_posix()}", file.read_bytes())
        for file in sorted(files)
        if file.is_file() and "__pycache__" not in file.parts
    )
