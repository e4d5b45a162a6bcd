"""What `docker run` and `k8s run` share: the flags that say which packs, and the way from them to a site."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, NoReturn

import typer

from comfy_test.cli.options import Texts, option, takes, without
from comfy_test.cli.request import request_of
from comfy_test.cli.showing import Showing
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.host.request import Request
    from comfy_test.host.site import Site
    from comfy_test.host.sweep.pack_list import PackList

_PACKS = "A folder, owner/repo on GitHub, or a git URL. Default: this folder. Several make a sweep."


@dataclass(frozen=True)
class Work:
    request: "Request"
    sweep: "PackList | None"
    resume: bool

    @property
    def requests(self) -> list["Request"]:
        return [replace(self.request, pack=pack) for pack in self.sweep.packs] if self.sweep else [self.request]

    def run(self, showing: Showing, jobs: int, elsewhere: Callable[["Request"], "Site"] | None = None) -> NoReturn:
        """On Docker, unless another site is given."""
        from comfy_test.host.docker_site import DockerSite
        from comfy_test.host.run import run_on

        request, site_of = replace(self.request, jobs=jobs), elsewhere or DockerSite
        if self.sweep:
            from comfy_test.cli.sweep import run_sweep

            run_sweep(site_of, request, self.sweep, self.resume, showing)
        if request.update_goldens:
            from comfy_test.cli.goldens import run_and_update

            run_and_update(request, showing, partial(run_on, elsewhere) if elsewhere else None)
        showing.run(request, lambda view: run_on(site_of, request, [view]))


@takes(request=without(request_of, "pack"))
def work_of(
    *,
    packs: Annotated[list[str] | None, typer.Argument(metavar="[PACK]...", help=_PACKS, show_default=False)] = None,
    request: "Request",
    packs_from: Annotated[
        Path | None, option(text="Sweep these packs: one a line, or the Manager's list.", metavar="FILE")
    ] = None,
    resume: Annotated[bool, option("--resume", text="Go on with the last sweep of these packs and flags.")] = False,
    beside: Annotated[
        Texts, option("--with", text="Test beside this pack too; repeat for more.", metavar="PACK[@REF]")
    ] = None,
    save_workflows: Annotated[
        Path | None, option(text="Keep the generated graphs that pass, as a first suite.", metavar="DIR")
    ] = None,
    keep_clone: Annotated[bool, option("--keep-clone", text="Keep the clone of a remote pack.")] = False,
    persist: Annotated[bool, option("--persist", text="Keep that, and the lane's ComfyUI folder.")] = False,
    update_goldens: Annotated[
        bool, option("--update-goldens", text="Store the workflows' pictures and text in the pack, to compare with.")
    ] = False,
) -> Work:
    from comfy_test.host.pack.neighbours import neighbour_named

    if save_workflows and (save_workflows := save_workflows.expanduser().absolute()).is_file():
        raise ConfigError(f"--save-workflows names {save_workflows}, which is a file. Name a folder.")
    request = replace(request, neighbours=tuple(map(neighbour_named, beside or ())), save_workflows=save_workflows)
    named = packs or ([] if packs_from else ["."])
    request = replace(request, keep_clone=keep_clone, persist=persist, update_goldens=update_goldens)
    if len(named) == 1 and not (packs_from or resume):
        return Work(replace(request, pack=named[0]), None, resume)
    from comfy_test.host.sweep.pack_list import pack_list

    return Work(request, pack_list(named, packs_from), resume)
