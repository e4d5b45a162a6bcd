"""The flags that choose what to run: the pack, lanes, levels and workflows."""

import os
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from comfy_test.cli.flags.machine import machine_of
from comfy_test.cli.flags.options import Text, Texts, option, split, takes
from comfy_test.cli.flags.versions import Lanes, versions_of
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.settings.env import is_on, load_settings_file

if TYPE_CHECKING:
    from comfy_test.host.request import Request
    from comfy_test.model.config import InstallRoute

_ROUTES = ("git", "manager", "registry")


def _old(*names: str) -> Any:
    """Return a flag of comfy-test 0.4 that picks a lane. It works, and --help leaves it out."""
    return typer.Option(*names, hidden=True)


@takes(versions=versions_of, machine=machine_of)
def request_of(
    *,
    pack: Annotated[str, typer.Argument(help="A folder, owner/repo[@REF], a git URL or id@version.")] = ".",
    lane: Lanes = None,
    levels: Annotated[
        Text, option(text="Run these levels and those they need. `default` and `all` are groups.", metavar="A,B")
    ] = None,
    level: Annotated[Text, option("--level", "-l", text="Add this level and skip later ones.", metavar="NAME")] = None,
    workflow: Annotated[
        Texts, option("--workflow", "-W", text="Execute only this workflow or glob; repeat for more.", metavar="NAME")
    ] = None,
    config: Annotated[Path | None, option("--config", "-c", text="Use this config file.", metavar="FILE")] = None,
    branch: Annotated[Text, option("--branch", "-b", text="The branch to clone. It names the output folder.")] = None,
    install_as: Annotated[
        Texts, option(text="Install as git, manager or registry does; repeat for more.", metavar="ROUTE")
    ] = None,
    since: Annotated[
        Text, option(text="Fail if workflows that were saved with this tag or commit break.", metavar="REF")
    ] = None,
    strict: Annotated[bool, option("--strict", text="Fail on warnings too.")] = False,
    timeout: Annotated[int | None, typer.Option(min=1, metavar="SECONDS", help="Each workflow's time limit.")] = None,
    seed: Annotated[int, typer.Option(min=0, metavar="N", help="The random seed for Python, NumPy and torch.")] = 0,
    repeat: Annotated[
        int, typer.Option(min=1, metavar="N", help="Run each workflow N times; find varying outputs and leaks.")
    ] = 1,
    no_stand_ins: Annotated[
        bool, option("--no-stand-ins", text="Skip a workflow whose model or pack is absent; use no stand-in.")
    ] = False,
    with_peers: Annotated[
        bool, option("--with-peers", text="Install the other packs that the workflows name.")
    ] = False,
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
    machine: "Request",
) -> "Request":
    """Return the request that the flags and variables describe."""
    from comfy_test.host.pack.workflows import Filters
    from comfy_test.model.options import LARGEST_SEED

    if seed > LARGEST_SEED:
        raise ConfigError(f"--seed takes a number from 0 to {LARGEST_SEED}, which is the largest that NumPy accepts.")
    desktops = {
        "macos-desktop": desktop_mac,
        "windows-desktop": desktop_windows,
        "windows-desktop-cuda": desktop_windows_cuda,
    }
    options = {"seed": seed, "repeat": repeat, "novram": novram, "vram_debug": vram_debug or bool(is_on("VRAM_DEBUG"))}
    options |= {"stand_ins": not no_stand_ins, "with_peers": with_peers}
    return replace(
        machine,
        pack=pack,
        branch=branch,
        config=config,
        lanes=split(lane) or tuple(name for name, on in desktops.items() if on) or (_implied_lane(cuda, portable),),
        install_as=tuple(map(_route, split(install_as))),
        levels=None if levels is None else split([levels]),
        last_level=level,
        since=since,
        filters=Filters(tuple(workflow or ()), is_on("RUN_CONSUMER") is not False, is_on("RUN_DEV") is not False),
        timeout=timeout,
        strict=strict,
        options=machine.options.model_copy(update=options),
        comfyui_args=tuple(comfyui_arg) if comfyui_arg else None,
        **versions,
    )


def request_from(**given: Any) -> "Request":
    """Return the request that the command line would make from the variables, and from these values of its flags."""
    load_settings_file()
    app = typer.Typer(add_completion=False)
    app.command()(request_of)
    command = typer.main.get_command(app)
    try:
        context = command.make_context("comfy-test", [])
    except typer.TyperException as error:  # A variable has a value that its flag does not take.
        raise ConfigError(error.format_message()) from None
    context.params |= {name: value for name, value in given.items() if value is not None}
    return cast("Request", command.invoke(context))


def _implied_lane(cuda: bool, portable: bool) -> str:
    """Return the lane that the flags and variables of comfy-test 0.4 select."""
    named = os.environ.get("COMFY_TEST_LANE") or os.environ.get("COMFY_TEST_PLATFORM") or "linux"
    lane = "windows-portable" if portable else named
    wants_cuda = cuda or is_on("CUDA") or is_on("GPU")
    return f"{lane.removesuffix('-cpu')}-cuda" if wants_cuda and not lane.endswith("cuda") else lane


def _route(name: str) -> "InstallRoute":
    if name.lower() not in _ROUTES:
        raise unknown_name("install route", name, _ROUTES)
    return cast("InstallRoute", name.lower())
