"""comfy-test docker run"""

import json
import os
import re
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

from comfy_test.cli.github import tell_of_runs
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.settings import default_logs_folder, is_on

if TYPE_CHECKING:
    from comfy_test.model.config import InstallRoute

_ROUTES = ("git", "manager", "registry")
_VERBOSE = ("VERBOSE", "DBG_WORKER", "DBG_SCREENSHOT", "DBG_WEBSOCKET", "DBG_VALIDATION")
_SIZE = re.compile(r"(\d+(?:\.\d+)?)\s*([mg])i?b?", re.IGNORECASE)


def _option(*names: str, text: str, metavar: str | None = None, variable: str | None = None) -> Any:
    envvar = variable and f"COMFY_TEST_{variable}"
    return typer.Option(*names, help=text, metavar=metavar, envvar=envvar, show_default=False)


def _old(*names: str) -> Any:
    """A flag of comfy-test 0.4 that still works, or is answered, but that nobody needs to learn."""
    return typer.Option(*names, hidden=True)


Text = str | None
Texts = list[str] | None


def run(
    pack: Annotated[str, typer.Argument(help="A folder, owner/repo on GitHub, or a git URL.")] = ".",
    lane: Annotated[Texts, _option(text="A lane to run; repeat for more. Default: linux-cpu.", metavar="ID")] = None,
    levels: Annotated[
        Text, _option(text="Levels, with commas, or all. What they need is added.", metavar="A,B")
    ] = None,
    level: Annotated[Text, _option("--level", "-l", text="Add this level, drop later ones.", metavar="NAME")] = None,
    workflow: Annotated[Text, _option("--workflow", "-W", text="Execute only this workflow.", metavar="NAME")] = None,
    config: Annotated[Path | None, _option("--config", "-c", text="Use this config file.", metavar="FILE")] = None,
    branch: Annotated[Text, _option("--branch", "-b", text="The branch to clone; names the output's folder.")] = None,
    install_as: Annotated[Texts, _option(text="git, manager or registry; repeat for more.", metavar="ROUTE")] = None,
    strict: Annotated[bool, _option("--strict", text="Fail on warnings too.")] = False,
    timeout: Annotated[int | None, typer.Option(min=1, metavar="SECONDS", help="The limit for each workflow.")] = None,
    env: Annotated[Texts, _option(text="Set a variable in the lane.", metavar="KEY=VALUE")] = None,
    secret: Annotated[
        Texts, _option(text="Pass a variable of this shell, masked in all output.", metavar="NAME")
    ] = None,
    logs: Annotated[
        Path | None, _option("--logs", "--logs-dir", text="Where runs are kept.", metavar="DIR", variable="LOGS_DIR")
    ] = None,
    as_json: Annotated[bool, _option("--json", text="Print the results as JSON; progress goes to stderr.")] = False,
    verbose: Annotated[bool, _option("--verbose", "-v", text="Show every log line.")] = False,
    comfyui_version: Annotated[Text, _option(text="latest, a tag, a branch or a commit.", metavar="REF")] = None,
    python: Annotated[Text, _option(text="3.10 to 3.13.", metavar="X.Y", variable="PYTHON_VERSION")] = None,
    torch_version: Annotated[Text, _option(text="Such as 2.10.0, or latest.", variable="TORCH_VERSION")] = None,
    refresh: Annotated[bool, _option("--refresh", text="Look up ComfyUI's version again, even if done today.")] = False,
    comfyui_repo: Annotated[
        Text, _option(text="A git URL, a git folder or a plain folder.", variable="COMFYUI_REPO")
    ] = None,
    comfyui_date: Annotated[
        Text, _option(text="A plain folder's date, YYYY-MM-DD; or none.", variable="COMFYUI_DATE")
    ] = None,
    base_image: Annotated[
        Text, _option(text="A Debian image with Python, or bootstrap.", variable="BASE_IMAGE")
    ] = None,
    debian_mirror: Annotated[
        Text, _option(text="For apt and for bootstrap.", metavar="URL", variable="DEBIAN_MIRROR")
    ] = None,
    torch_index: Annotated[Text, _option(text="A URL, or package-index.", variable="TORCH_INDEX")] = None,
    package_index: Annotated[Text, _option(text="In place of PyPI.", metavar="URL", variable="PACKAGE_INDEX")] = None,
    ca_bundle: Annotated[
        Path | None, _option(text="More authorities to trust.", metavar="PEM", variable="CA_BUNDLE")
    ] = None,
    proxy: Annotated[Text, _option(text="Default: this shell's HTTPS_PROXY.", metavar="URL", variable="PROXY")] = None,
    memory: Annotated[Text, _option(text="The lane's limit, such as 8g.", metavar="SIZE", variable="MEMORY")] = None,
    max_pack_size: Annotated[str, typer.Option(metavar="SIZE", help="Refuse a larger pack.")] = "2g",
    keep_clone: Annotated[bool, _option("--keep-clone", text="Keep the clone of a remote pack.")] = False,
    persist: Annotated[bool, _option("--persist", text="Keep that, and the lane's ComfyUI folder.")] = False,
    print_images: Annotated[bool, _option("--print-images", text="Only print the tags of the run's images.")] = False,
    cuda: Annotated[bool, _old("--cuda", "--gpu")] = False,
    portable: Annotated[bool, _old("--portable")] = False,
    desktop_mac: Annotated[bool, _old("--desktop_mac")] = False,
    desktop_windows: Annotated[bool, _old("--desktop_windows")] = False,
    desktop_windows_cuda: Annotated[bool, _old("--desktop_windows_cuda")] = False,
    novram: Annotated[bool, _old("--novram")] = False,
    vram_debug: Annotated[bool, _old("--vram-debug")] = False,
    monitor_progress: Annotated[Text, _old("--monitor-progress")] = None,
    _cdp_port: Annotated[Text, _old("--cdp-port")] = None,
    _no_effect: Annotated[bool, _old("--force", "--no-defender-warn")] = False,
) -> None:
    """Test a pack on a clean ComfyUI: install it, load it, and run its workflows in a browser."""
    from comfy_test.cli.view import View
    from comfy_test.host.image_tags import image_tags
    from comfy_test.host.output.install_video import install_video_mode, make_install_video
    from comfy_test.host.pack.workflows import Filters
    from comfy_test.host.request import Request
    from comfy_test.host.run import exit_code, run_on_docker
    from comfy_test.host.sources import Sources, setting

    if monitor_progress:
        raise ConfigError("--monitor-progress is not provided. Watch this terminal, and the videos afterwards.")
    if os.environ.get("COMFY_TEST_LOCAL_UTILS"):
        raise ConfigError(
            "COMFY_TEST_LOCAL_UTILS is not provided. Build wheels, and name their folder in COMFY_LOCAL_WHEELS."
        )
    if ca_bundle and not ca_bundle.expanduser().is_file():
        raise ConfigError(f"{setting('ca_bundle')} names {ca_bundle}, which is not a file.")
    desktops = {
        "macos-desktop": desktop_mac,
        "windows-desktop": desktop_windows,
        "windows-desktop-cuda": desktop_windows_cuda,
    }
    request = Request(
        pack=pack,
        branch=branch,
        config=config,
        lanes=_split(lane) or tuple(name for name, on in desktops.items() if on) or (_implied_lane(cuda, portable),),
        install_as=tuple(map(_route, _split(install_as))),
        levels=None if levels is None else _split([levels]),
        last_level=level,
        filters=Filters(workflow, is_on("RUN_CONSUMER") is not False, is_on("RUN_DEV") is not False),
        comfyui_version=comfyui_version,
        python=python,
        torch=torch_version,
        timeout=timeout,
        browser_seconds=_browser_seconds(),
        strict=strict,
        env=dict(map(_variable, env or ())),
        secrets={name: _secret(name) for name in secret or ()},
        local_wheels=_wheels(),
        novram=novram,
        vram_debug=vram_debug or bool(is_on("VRAM_DEBUG")),
        memory_bytes=_size("--memory", memory) if memory else None,
        max_pack_bytes=_size("--max-pack-size", max_pack_size),
        sources=Sources(
            base_image=base_image,
            debian_mirror=debian_mirror,
            torch_index=torch_index,
            package_index=package_index,
            comfyui_repo=comfyui_repo,
            comfyui_date=comfyui_date,
            ca_bundle=ca_bundle and ca_bundle.expanduser(),
            proxy=proxy,
        ),
        refresh=refresh,
        logs=(logs or default_logs_folder()).expanduser().resolve(),
        keep_clone=keep_clone,
        persist=persist,
        run_url=os.environ.get("COMFY_TEST_RUN_URL") or None,
    )
    if print_images:
        print("\n".join(image_tags(request)))
        return
    video = install_video_mode()
    console_kinds = [kind for kind in ("error", "warning") if is_on(f"SHOW_CONSOLE_{kind.upper()}S")]
    with View(sys.stderr if as_json else sys.stdout, verbose or any(map(is_on, _VERBOSE)), console_kinds) as view:
        runs = run_on_docker(request, [view])
    view.conclude(runs)
    tell_of_runs(runs, pack, sys.stderr if as_json else sys.stdout)
    if as_json:
        print(json.dumps([{**run.results.model_dump(mode="json"), "dir": str(run.folder)} for run in runs], indent=2))
    sys.stdout.flush()
    for done in runs:
        make_install_video(done, video, request.sources, lambda line: print(line, file=sys.stderr))
    raise typer.Exit(exit_code(runs))


def _split(values: Texts) -> tuple[str, ...]:
    return tuple(part.strip() for value in values or () for part in value.split(",") if part.strip())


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


def _variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not (name and equals):
        raise ConfigError(f"--env takes KEY=VALUE, not '{setting}'. To pass one of this shell's, use --secret.")
    return name, value


def _secret(name: str) -> str:
    if "=" in name:
        raise ConfigError(f"--secret takes only a name. Export {name.partition('=')[0]} in this shell first.")
    if not os.environ.get(name):
        raise ConfigError(f"--secret {name}: this shell has no such variable, or it is empty.")
    return os.environ[name]


def _size(flag: str, text: str) -> int:
    if not (match := _SIZE.fullmatch(text.strip())) or not float(match[1]):
        raise ConfigError(f"{flag} takes a size such as 512m or 8g, not '{text}'.")
    return int(float(match[1]) * 2 ** (20 if match[2].lower() == "m" else 30))


def _browser_seconds() -> float:
    text = os.environ.get("COMFY_TEST_SCREENSHOT_TIMEOUT", "").strip() or "120000"
    if not text.isdecimal() or not int(text):
        raise ConfigError(f"COMFY_TEST_SCREENSHOT_TIMEOUT is a number of milliseconds, not '{text}'.")
    return int(text) / 1000


def _wheels() -> Path | None:
    folder = os.environ.get("COMFY_LOCAL_WHEELS")
    if folder and not Path(folder).is_dir():
        raise ConfigError(f"COMFY_LOCAL_WHEELS names {folder}, which is not a folder.")
    return Path(folder) if folder else None
