"""The flags for what this machine gives any run: sources, variables, limits and a logs folder."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.flags.options import Logs, Text, Texts, option, split, takes
from comfy_test.errors import ConfigError
from comfy_test.host.settings.env import default_logs_folder
from comfy_test.host.settings.limits import egress_in, is_offline, limits_in, servers_in, size_in

if TYPE_CHECKING:
    from comfy_test.host.request import Request
    from comfy_test.host.settings.sources import Sources


def sources_of(
    comfyui_repo: Annotated[
        Text, option(text="Get ComfyUI from this git URL, git folder or plain folder.", variable="COMFYUI_REPO")
    ] = None,
    comfyui_date: Annotated[
        Text, option(text="The date of a plain ComfyUI folder, as YYYY-MM-DD, or none.", variable="COMFYUI_DATE")
    ] = None,
    base_image: Annotated[Text, option(text="A Debian image with Python, or bootstrap.", variable="BASE_IMAGE")] = None,
    debian_mirror: Annotated[
        Text, option(text="The Debian mirror for apt and for bootstrap.", metavar="URL", variable="DEBIAN_MIRROR")
    ] = None,
    torch_index: Annotated[
        Text, option(text="Get torch from this URL, or package-index.", variable="TORCH_INDEX")
    ] = None,
    package_index: Annotated[
        Text, option(text="Use this index, not PyPI.", metavar="URL", variable="PACKAGE_INDEX")
    ] = None,
    ca_bundle: Annotated[
        Path | None, option(text="Also trust these certificate authorities.", metavar="PEM", variable="CA_BUNDLE")
    ] = None,
    proxy: Annotated[Text, option(text="The proxy. Default: HTTPS_PROXY.", metavar="URL", variable="PROXY")] = None,
    conda_channel: Annotated[
        Text, option(text="The conda channel for nvcc and extra Pythons.", metavar="URL", variable="CONDA_CHANNEL")
    ] = None,
    registry: Annotated[
        Text, option(text="Pull images from here before building.", metavar="HOST/PATH", variable="REGISTRY")
    ] = None,
    comfy_registry: Annotated[
        Text, option(text="Use this API as the Comfy Registry.", metavar="URL", variable="COMFY_REGISTRY")
    ] = None,
    portable_releases: Annotated[
        Text, option(text="Download portable bundles from here.", metavar="URL", variable="PORTABLE_RELEASES")
    ] = None,
    windows_base_image: Annotated[
        Text, option(text="The base image of Windows containers.", metavar="IMAGE", variable="WINDOWS_BASE_IMAGE")
    ] = None,
) -> "Sources":
    """Return the download sources that the flags and variables set."""
    from comfy_test.host.settings.sources import Sources, setting

    if ca_bundle and not ca_bundle.expanduser().is_file():
        raise ConfigError(f"{setting('ca_bundle')} names {ca_bundle}, which is not a file.")
    return Sources(
        base_image=base_image,
        debian_mirror=debian_mirror,
        torch_index=torch_index,
        package_index=package_index,
        comfyui_repo=comfyui_repo,
        comfyui_date=comfyui_date,
        ca_bundle=ca_bundle and ca_bundle.expanduser(),
        proxy=proxy,
        conda_channel=conda_channel,
        comfy_registry=comfy_registry,
        portable_releases=portable_releases,
        windows_base_image=windows_base_image,
        registry=registry and registry.strip().removesuffix("/"),
    )


@takes(sources=sources_of)
def machine_of(
    *,
    env: Annotated[Texts, option(text="Set a variable in the lane.", metavar="KEY=VALUE")] = None,
    secret: Annotated[
        Texts, option(text="Pass a variable of this shell, masked in all output.", metavar="NAME")
    ] = None,
    logs: Logs = None,
    memory: Annotated[
        Text, option(text="The lane's memory limit, such as 8g.", metavar="SIZE", variable="MEMORY")
    ] = None,
    max_pack_size: Annotated[str, typer.Option(metavar="SIZE", help="Refuse a larger pack.")] = "2g",
    limit: Annotated[
        Texts, option(text="Change another limit, such as boot=900.", metavar="NAME=VALUE", variable="LIMIT")
    ] = None,
    network: Annotated[
        Text,
        option(text="With none, the lane goes offline after the install.", metavar="open|none", variable="NETWORK"),
    ] = None,
    allow_egress: Annotated[
        Texts,
        option(text="A private host or network that a lane may reach.", metavar="HOST[:PORT]", variable="ALLOW_EGRESS"),
    ] = None,
    gpus: Annotated[
        Text, option("--gpus", text="The GPUs for CUDA lanes: all, indexes or UUIDs.", metavar="0,1", variable="GPUS")
    ] = None,
    models: Annotated[
        list[Path] | None,
        option(
            "--models",
            text="A models folder or an extra_model_paths.yaml, to mount read-only; repeat for more.",
            metavar="PATH",
            variable="MODELS",
        ),
    ] = None,
    download_models: Annotated[
        bool, option("--download-models", text="Fetch the models that the pack declares.", variable="DOWNLOAD_MODELS")
    ] = False,
    trust: Annotated[
        bool, option("--trust", text="Treat a cloned pack or a lock as your own.", variable="TRUST")
    ] = False,
    allow_repo: Annotated[
        Texts,
        option(
            text="Use your git login for this repository if a pack or a lock names it.",
            metavar="REPO",
            variable="ALLOW_REPO",
        ),
    ] = None,
    sources: "Sources",
) -> "Request":
    """Return a request that has only this machine's settings, and no pack or lanes yet."""
    from comfy_test.host.launchers.docker.gpu.cards import picks_in
    from comfy_test.host.pack.trust import Trust
    from comfy_test.host.request import Request
    from comfy_test.model.options import RunOptions

    return Request(
        trust=Trust(trust, split(allow_repo)),
        browser_seconds=_browser_seconds(),
        env=dict(map(_variable, env or ())),
        secrets={name: _secret(name) for name in secret or ()},
        local_wheels=_wheels(),
        memory_bytes=size_in("--memory", memory) if memory else None,
        max_pack_bytes=size_in("--max-pack-size", max_pack_size),
        limits=limits_in(*limit or ()),
        options=RunOptions(offline=is_offline(network)),
        allow_egress=(*egress_in(*allow_egress or ()), *servers_in(*env or (), *map(_secret, secret or ()))),
        gpus=picks_in(gpus) if gpus else (),
        models=tuple(models or ()),
        download_models=download_models,
        sources=sources,
        logs=(logs or default_logs_folder()).expanduser().resolve(),
        run_url=os.environ.get("COMFY_TEST_RUN_URL") or None,
    )


def _variable(setting: str) -> tuple[str, str]:
    name, equals, value = setting.partition("=")
    if not (name and equals):
        raise ConfigError(f"--env takes KEY=VALUE, not '{setting}'. To pass a shell variable, use --secret.")
    return name, value


def _secret(name: str) -> str:
    if "=" in name:
        raise ConfigError(f"--secret takes only a name. Export {name.partition('=')[0]} in this shell first.")
    if not os.environ.get(name):
        raise ConfigError(f"--secret {name}: this shell has no such variable, or it is empty.")
    return os.environ[name]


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
