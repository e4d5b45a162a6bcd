"""The flags that say what to run."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from comfy_test.cli.machine import machine_of
from comfy_test.cli.options import Text, Texts, option, split, takes
from comfy_test.cli.versions import Lanes, versions_of
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.settings import is_on

if TYPE_CHECKING:
    from comfy_test.host.request import Request
    from comfy_test.model.config import InstallRoute

_ROUTES = ("git", "manager", "registry")


def _old(*names: str) -> Any:
    """A flag of comfy-test 0.4 that still works, or is answered, but that nobody needs to learn."""
    return typer.Option(*names, hidden=True)


@takes(versions=versions_of, machine=machine_of)
def request_of(
    *,
    pack: Annotated[str, typer.Argument(help="A folder, owner/repo on GitHub, or a git URL.")] = ".",
    lane: Lanes = None,
    levels: Annotated[Text, option(text="Levels, with commas, or all. What they need is added.", metavar="A,B")] = None,
    level: Annotated[Text, option("--level", "-l", text="Add this level, drop later ones.", metavar="NAME")] = None,
    workflow: Annotated[
        Texts, option("--workflow", "-W", text="Execute only this workflow or glob; repeat for more.", metavar="NAME")
    ] = None,
    config: Annotated[Path | None, option("--config", "-c", text="Use this config file.", metavar="FILE")] = None,
    branch: Annotated[Text, option("--branch", "-b", text="The branch to clone; names the output's folder.")] = None,
    install_as: Annotated[Texts, option(text="git, manager or registry; repeat for more.", metavar="ROUTE")] = None,
    strict: Annotated[bool, option("--strict", text="Fail on warnings too.")] = False,
    timeout: Annotated[int | None, typer.Option(min=1, metavar="SECONDS", help="The limit for each workflow.")] = None,
    seed: Annotated[
        int, typer.Option(min=0, max=2**32 - 1, metavar="N", help="For Python's, NumPy's and torch's generators.")
    ] = 0,
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each workflow N times; find varying outputs and leaks.")
    ] = 1,
    versions: dict[str, Any],
    comfyui_arg: Annotated[
        Texts, option(text="An argument for ComfyUI, such as --cache-none; repeat for more.", metavar="ARG")
    ] = None,
    cuda: Annotated[bool, _old("--cuda", "--gpu")] = False,
    portable: Annotated[bool, _old("--portable")] = False,
    desktop_mac: Annotated[bool, _old("--desktop_mac")] = False,
    desktop_windows: Annotated[bool, _old("--desktop_windows")] = False,
    desktop_windows_cuda: Annotated[bool, _old("--desktop_windows_cuda")] = False,
    novram: Annotated[bool, option("--novram", text="Pass --novram to ComfyUI, on CUDA lanes.")] = False,
    vram_debug: Annotated[bool, option("--vram-debug", text="Log each model load and unload, on CUDA lanes.")] = False,
    monitor_progress: Annotated[Text, _old("--monitor-progress")] = None,
    server_url: Annotated[Text, _old("--server-url")] = None,
    desktop: Annotated[bool, _old("--desktop", "--dev", "--refresh-app")] = False,
    _cdp_port: Annotated[Text, _old("--cdp-port")] = None,
    _no_effect: Annotated[bool, _old("--force", "--no-defender-warn")] = False,
    machine: "Request",
) -> "Request":
    from comfy_test.host.pack.workflows import Filters

    if server_url or desktop:
        what = "Attaching to a server" if server_url else "The Desktop app"
        raise ConfigError(f"{what} takes no container. Pass that flag to `comfy-test run`.")
    if monitor_progress:
        raise ConfigError("--monitor-progress is not provided. Watch this terminal, and the videos afterwards.")
    if os.environ.get("COMFY_TEST_LOCAL_UTILS"):
        raise ConfigError(
            "COMFY_TEST_LOCAL_UTILS is not provided. Build wheels, and name their folder in COMFY_LOCAL_WHEELS."
        )
    desktops = {
        "macos-desktop": desktop_mac,
        "windows-desktop": desktop_windows,
        "windows-desktop-cuda": desktop_windows_cuda,
    }
    return replace(
        machine,
        pack=pack,
        branch=branch,
        config=config,
        lanes=split(lane) or tuple(name for name, on in desktops.items() if on) or (_implied_lane(cuda, portable),),
        install_as=tuple(map(_route, split(install_as))),
        levels=None if levels is None else split([levels]),
        last_level=level,
        filters=Filters(tuple(workflow or ()), is_on("RUN_CONSUMER") is not False, is_on("RUN_DEV") is not False),
        timeout=timeout,
        strict=strict,
        seed=seed,
        repeat=repeat,
        novram=novram,
        vram_debug=vram_debug or bool(is_on("VRAM_DEBUG")),
        comfyui_args=tuple(comfyui_arg) if comfyui_arg else None,
        **versions,
    )


def _implied_lane(cuda: bool, portable: bool) -> str:
    """The lane that 0.4's flags and variables add up to."""
    named = os.environ.get("COMFY_TEST_LANE") or os.environ.get("COMFY_TEST_PLATFORM") or "linux"
    lane = "windows-portable" if portable else named
    wants_cuda = cuda or is_on("CUDA") or is_on("GPU")
    return f"{lane.removesuffix('-cpu')}-cuda" if wants_cuda and not lane.endswith("cuda") else lane


def _route(name: str) -> "InstallRoute":
    if name.lower() not in _ROUTES:
        raise unknown_name("install route", name, _ROUTES)
    return cast("InstallRoute", name.lower())
