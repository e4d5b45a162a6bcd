"""The `comfy-test run` command, which tests a pack with no container."""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import Logs, Text, Texts, option, split, takes, without
from comfy_test.cli.flags.packs import PackSelection, selection_of
from comfy_test.errors import ConfigError
from comfy_test.host.settings.env import default_logs_folder, is_on, value_of

if TYPE_CHECKING:
    from comfy_test.host.request import Native

_REDEFINED_FLAGS = ("lane", "cuda", "portable", "logs")
_DOCKER_ONLY_FLAGS = ("desktop_mac", "desktop_windows", "desktop_windows_cuda")


def lanes_of(
    lane: Annotated[Texts, option("--lane", text="The lane to run. Default: this machine's own.", metavar="ID")] = None,
    cuda: Annotated[bool, option("--cuda", "--gpu", text="Use this machine's CUDA lane.")] = False,
    portable: Annotated[bool, option("--portable", text="Use the portable bundle, on Windows.")] = False,
    desktop: Annotated[bool, option("--desktop", text="Use Comfy Desktop, on Windows or macOS.")] = False,
) -> tuple[str, ...]:
    """Return the native lanes that the flags and variables select."""
    from comfy_test.host.plan.native import own_lane

    if portable and desktop:
        raise ConfigError("--portable and --desktop exclude each other.")
    if named := split(lane):
        if cuda or portable or desktop:
            raise ConfigError("--lane names the lane in full. Leave out --cuda, --portable and --desktop.")
        return named
    method = "portable" if portable else "desktop" if desktop else None
    on_cuda = bool(cuda or is_on("CUDA") or is_on("GPU"))
    return (own_lane(value_of("LANE") or value_of("PLATFORM"), method, on_cuda),)


def native_of(
    server_url: Annotated[Text, option(text="Use this running ComfyUI; install nothing.", metavar="URL")] = None,
    installation: Annotated[
        Text, option(text="The Desktop installation to copy. Default: the last launched.", metavar="NAME")
    ] = None,
    cdp_port: Annotated[
        int | None, typer.Option(min=1, max=65535, metavar="N", help="Desktop's debugging port. Default: a free one.")
    ] = None,
    force: Annotated[bool, option("--force", text="Replace a kept workspace of the same name.")] = False,
) -> "Native":
    """Return the options of a native run from its flags."""
    from comfy_test.host.launchers.native.attach import server_address
    from comfy_test.host.request import Native

    address = None if server_url is None else server_address(server_url)
    return Native(force, address, installation, cdp_port)


@takes(
    work=without(selection_of, *_REDEFINED_FLAGS, *_DOCKER_ONLY_FLAGS),
    lanes=lanes_of,
    native=native_of,
    display=DisplayOptions,
)
def run(
    work: PackSelection,
    lanes: tuple[str, ...],
    native: "Native",
    display: DisplayOptions,
    logs: Logs = None,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many lanes at a time.")] = 1,
    dev: Annotated[bool, typer.Option("--dev", hidden=True)] = False,
) -> None:
    """Test a pack as `docker run` does, but with no container. The pack's code runs with all your permissions."""
    from comfy_test.host.launchers.native.launcher import NativeLauncher, check_flags

    logs = (logs or default_logs_folder(native=True)).expanduser().resolve()
    request = replace(work.request, lanes=lanes, logs=logs, native=native)
    request = replace(request, branch=request.branch or "dev") if dev else request
    check_flags(replace(request, jobs=jobs))
    replace(work, request=request).run(display, jobs, NativeLauncher)
