"""The flags that select the packs to test, and the code that passes those packs to a launcher."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import Text, Texts, option, takes, without
from comfy_test.cli.flags.request import request_of
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.host.features.sweep.run import SweepRequest
    from comfy_test.host.launchers.base import Launcher
    from comfy_test.host.request import Request
    from comfy_test.host.settings.sources import Sources

_PACKS = (
    "A folder, owner/repo[@REF], a git URL, or the Registry's id@version. Default: this folder. Several make a sweep."
)


@dataclass(frozen=True)
class PackSelection:
    """The packs that a command tests: one pack, or a sweep of many."""

    request: "Request"
    sweep: "Callable[[Sources], SweepRequest] | None" = None
    """A function that reads the sweep's packs. It waits for the sources, to which a pool may add its mirrors."""

    @property
    def requests(self) -> list["Request"]:
        """One request for each selected pack."""
        packs = self.sweep(self.request.sources).packs_by_key().values() if self.sweep else [self.request.pack]
        return [replace(self.request, pack=pack) for pack in packs]

    def run(
        self, display: DisplayOptions, jobs: int, other_launcher: Callable[["Request"], "Launcher"] | None = None
    ) -> NoReturn:
        """Test the packs and exit. The lanes run on Docker, unless another launcher is given."""
        from comfy_test.host.launchers.docker.launcher import DockerLauncher
        from comfy_test.host.run import run_on

        request, launcher_of = replace(self.request, jobs=jobs), other_launcher or DockerLauncher
        if self.sweep:
            from comfy_test.cli.display.sweep import sweep_and_exit

            sweep_and_exit(launcher_of, request, self.sweep(request.sources), display)
        if request.update_goldens:
            from comfy_test.cli.display.goldens import run_and_update

            run_and_update(request, display, partial(run_on, other_launcher) if other_launcher else None)
        display.run(request, lambda view: run_on(launcher_of, request, [view]))


@takes(request=without(request_of, "pack"))
def selection_of(
    *,
    packs: Annotated[list[str] | None, typer.Argument(metavar="[PACK]...", help=_PACKS, show_default=False)] = None,
    request: "Request",
    packs_from: Annotated[
        Path | None,
        option(text="Test the packs in this file, or with `registry` all of the Comfy Registry's.", metavar="FILE"),
    ] = None,
    resume: Annotated[bool, option("--resume", text="Continue the last sweep of these packs and flags.")] = False,
    name: Annotated[
        Text, option("--name", text="Continue the sweep of this name, or else start it.", metavar="NAME")
    ] = None,
    repeats: Annotated[
        Path | None,
        option("--from", text="Repeat this sweep with the same packs and packages, and compare.", metavar="SWEEP"),
    ] = None,
    against: Annotated[
        Text, option(text="Compare with this sweep, or with `previous`. Only a regression fails.", metavar="SWEEP")
    ] = None,
    keep: Annotated[
        int | None, typer.Option(min=1, metavar="N", help="Remove all but the last N sweeps of these packs.")
    ] = None,
    beside: Annotated[
        Texts, option("--with", text="Test beside this pack too; repeat for more.", metavar="PACK[@REF]")
    ] = None,
    save_workflows: Annotated[
        Path | None, option(text="Keep the generated graphs that pass, as a first suite.", metavar="DIR")
    ] = None,
    keep_clone: Annotated[bool, option("--keep-clone", text="Keep the clone of a remote pack.")] = False,
    persist: Annotated[bool, option("--persist", text="Keep the clone and the lane's ComfyUI folder.")] = False,
    update_goldens: Annotated[
        bool, option("--update-goldens", text="Store the workflows' outputs in the pack, as goldens for later runs.")
    ] = False,
) -> PackSelection:
    """Return the packs that the flags select. Several packs, or any flag of a sweep, make a sweep."""
    from comfy_test.host.pack.neighbours import neighbour_named

    if save_workflows and (save_workflows := save_workflows.expanduser().absolute()).is_file():
        raise ConfigError(f"--save-workflows names {save_workflows}, which is a file. Name a folder.")
    request = replace(request, neighbours=tuple(map(neighbour_named, beside or ())), save_workflows=save_workflows)
    named = packs or ([] if packs_from or repeats else ["."])
    request = replace(request, keep_clone=keep_clone, persist=persist, update_goldens=update_goldens)
    if "" in (name, against):
        raise ConfigError("--name and --against need a value, and one of them is empty.")
    if len(named) == 1 and not (packs_from or resume or name or repeats or against or keep):
        return PackSelection(replace(request, pack=named[0]))
    from comfy_test.host.features.sweep.pack_list import pack_list
    from comfy_test.host.features.sweep.repeat import request_like
    from comfy_test.host.features.sweep.run import PREVIOUS, SweepRequest
    from comfy_test.host.features.sweep.status import ledger_in

    earlier, previous = ledger_in(repeats) if repeats else None, (against or "").lower() == PREVIOUS
    baseline = ledger_in(Path(against)) if against and not previous else None
    return PackSelection(
        request_like(earlier, request) if earlier else request,
        lambda sources: SweepRequest(
            pack_list(named, packs_from, sources), resume, name, earlier, baseline, previous, keep
        ),
    )
