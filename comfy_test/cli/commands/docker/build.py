"""The commands `comfy-test docker build`, `push` and `pull`."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from comfy_test.cli.display.options import DisplayOptions, Verbose
from comfy_test.cli.flags.options import Text, option, takes
from comfy_test.cli.flags.versions import ImageChoice, chosen_variants, image_choice
from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.settings.env import archives_folder
from comfy_test.report.visible import visible

if TYPE_CHECKING:
    from comfy_test.host.images.transfer import ImageTransfer
    from comfy_test.host.io.journal import Journal
    from comfy_test.host.plan.variants import Variant

_Variants = list["Variant"]


@takes(variants=chosen_variants)
def build(
    variants: _Variants,
    tag: Annotated[Text, option("--tag", text="Also give the lane's image this name.", metavar="NAME")] = None,
    force: Annotated[bool, option("--force", "-y", text="Rebuild every image stage after torch.")] = False,
    no_smoke: Annotated[bool, option("--no-smoke", text="Skip the torch test and the self-check.")] = False,
    save: Annotated[bool, option("--save", text="Write each image as a .tar.zst, for `docker load`.")] = False,
    artifact_path: Annotated[Path | None, option(text="The folder that --save writes to.", metavar="DIR")] = None,
    verbose: Verbose = False,
) -> None:
    """Build a lane's images before a run, and print their tags. No GPU is needed."""
    if tag and len(variants) > 1:
        raise ConfigError(f"--tag names one image, but {len(variants)} lanes were selected. Select one lane.")
    for variant in variants:
        with _image_transfer(variant, verbose) as transfer:
            built = transfer.build(again=force, smoke=not no_smoke)
            if tag:
                transfer.name(built, tag)
            folder = (artifact_path or archives_folder()).expanduser().absolute()
            files = list(transfer.save(built, folder)) if save or artifact_path else []
        print(*built, *files, sep="\n", flush=True)


@takes(choice=image_choice)
def push(
    choice: ImageChoice,
    pool: Annotated[
        Path | None, option(text="Take the registry, mirrors and allowed images from this pool file.", metavar="FILE")
    ] = None,
    packs_from: Annotated[
        Path | None, option(text="Also push the images that these packs' configs ask for.", metavar="FILE")
    ] = None,
    host: Annotated[bool, option("--host", text="Push the image of this command, and no lane.")] = False,
    verbose: Verbose = False,
) -> None:
    """Push a lane's images to --registry, and print their digests. Missing images are built first."""
    from comfy_test.executors.docker.engine import engine
    from comfy_test.executors.kubernetes.pool import Pool
    from comfy_test.host.features.pool.wanted import variants_wanted_by
    from comfy_test.host.images.nightly.host_image import push_host_image
    from comfy_test.host.launchers.kubernetes.cluster import with_pool
    from comfy_test.host.launchers.kubernetes.pool_file import read_pool

    settings = read_pool(pool) if pool else Pool()
    choice = replace(choice, request=(request := with_pool(choice.request, settings)))
    variants = _with_a_registry(choice.variants)
    if host:
        with _journal_for(variants[0], verbose) as journal, engine() as client:
            digest = push_host_image(client, request.sources, journal)
        print(digest)
        return
    if packs_from:
        variants += variants_wanted_by(
            packs_from, request, variants, settings.images, lambda text: print(visible(text), file=sys.stderr)
        )
    for variant in variants:
        with _image_transfer(variant, verbose) as transfer:
            digests = transfer.push()
            transfer.mark_as_newest()
        print(*digests, sep="\n", flush=True)


@takes(variants=chosen_variants)
def pull(variants: _Variants, verbose: Verbose = False) -> None:
    """Pull a lane's images from --registry, and print their digests. Nothing is built."""
    for variant in _with_a_registry(variants):
        with _image_transfer(variant, verbose) as transfer:
            digests = transfer.pull()
        print(*digests, sep="\n", flush=True)


def _with_a_registry(variants: _Variants) -> _Variants:
    if not variants[0].spec.sources.registry:
        raise ConfigError("Name a registry with --registry (COMFY_TEST_REGISTRY), such as ghcr.io/ann/comfy-test.")
    return variants


@contextmanager
def _journal_for(variant: "Variant", verbose: bool) -> Iterator["Journal"]:
    from comfy_test.host.io.journal import Journal
    from comfy_test.host.io.signals import interruptible

    with interruptible(), DisplayOptions(verbose=verbose).view(sys.stderr) as view:
        journal = Journal(io.StringIO(), variant.spec.sources.logins(*variant.spec.extra_indexes), [view])
        try:
            yield journal
        except BrokenError as error:
            message = str(error) if verbose else f"{error} --verbose shows the whole output."
            raise BrokenError(journal.masked(message)) from None


@contextmanager
def _image_transfer(variant: "Variant", verbose: bool) -> Iterator["ImageTransfer"]:
    from comfy_test.executors.docker.engine import engine
    from comfy_test.host.images.transfer import ImageTransfer
    from comfy_test.host.launchers.docker.launcher import DockerLauncher
    from comfy_test.host.launchers.self_check import require_self_check
    from comfy_test.host.request import Request

    with _journal_for(variant, verbose) as journal:
        journal.step(f"The images of {variant.name}")
        with engine(variant.spec.lane.engine) as client:
            request = Request(lanes=(variant.lane.id,), sources=variant.spec.sources)
            self_check = partial(require_self_check, DockerLauncher, request, journal=journal)
            yield ImageTransfer(client, variant.spec, journal, self_check)
