"""The flags that select the packs to test, and the code that passes those packs to a launcher."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import Texts, option, takes, without
from comfy_test.cli.flags.request import request_of
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.host.features.sweep.pack_list import PackList
    from comfy_test.host.launchers.base import Launcher
    from comfy_test.host.request import Request

_PACKS = "A folder, owner/repo on GitHub, or a git URL. Default: this folder. Several make a sweep."


@dataclass(frozen=True)
class PackSelection:
    """The packs that a command tests: one pack, or a sweep of many."""

    request: "Request"
    sweep: "PackList | None"
    resume: bool

    @property
    def requests(self) -> list["Request"]:
        """One request for each selected pack."""
        return [replace(self.request, pack=pack) for pack in self.sweep.packs] if self.sweep else [self.request]

    def run(
        self, display: DisplayOptions, jobs: int, other_launcher: Callable[["Request"], "Launcher"] | None = None
    ) -> NoReturn:
        """Test the packs and exit. The lanes run on Docker, unless another launcher is given."""
        from comfy_test.host.launchers.docker.launcher import DockerLauncher
        from comfy_test.host.run import run_on

        request, launcher_of = replace(self.request, jobs=jobs), other_launcher or DockerLauncher
        if self.sweep:
            from comfy_test.cli.display.sweep import run_sweep

            run_sweep(launcher_of, request, self.sweep, self.resume, display)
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
        Path | None, option(text="Test the packs in this file: one per line, or the Manager's list.", metavar="FILE")
    ] = None,
    resume: Annotated[bool, option("--resume", text="Continue the last sweep of these packs and flags.")] = False,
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
    """Return the packs that the flags select. Several packs, --packs-from or --resume make a sweep."""
    from comfy_test.host.pack.neighbours import neighbour_named

    if save_workflows and (save_workflows := save_workflows.expanduser().absolute()).is_file():
        raise ConfigError(f"--save-workflows names {save_workflows}, which is a file. Name a folder.")
    request = replace(request, neighbours=tuple(map(neighbour_named, beside or ())), save_workflows=save_workflows)
    named = packs or ([] if packs_from else ["."])
    request = replace(request, keep_clone=keep_clone, persist=persist, update_goldens=update_goldens)
    if len(named) == 1 and not (packs_from or resume):
        return PackSelection(replace(request, pack=named[0]), None, resume)
    from comfy_test.host.features.sweep.pack_list import pack_list

    return PackSelection(request, pack_list(named, packs_from), resume)
