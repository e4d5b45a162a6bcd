"""The flags of the commands that are about lanes' images and have no pack."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from comfy_test.cli.machine import sources_of
from comfy_test.cli.options import option, split, takes
from comfy_test.cli.versions import Lanes, versions_of

if TYPE_CHECKING:
    from comfy_test.host.sources import Sources
    from comfy_test.host.variants import Variant


@takes(versions=versions_of, sources=sources_of)
def chosen_variants(
    *,
    lane: Lanes = None,
    config: Annotated[
        Path | None, option("--config", "-c", text="Take versions and packages from this config.", metavar="FILE")
    ] = None,
    no_browser: Annotated[bool, option("--no-browser", text="Leave the browser's image out.")] = False,
    versions: dict[str, Any],
    sources: "Sources",
) -> list["Variant"]:
    """`--lane all` is every lane that has a Linux image."""
    from comfy_test.host.lanes import lanes
    from comfy_test.host.pack.config import PackConfig, read_config
    from comfy_test.host.request import Request
    from comfy_test.host.variants import variants_of

    names = split(lane) or ("linux-cpu",)
    if "all" in map(str.lower, names):
        names = tuple(each.id for each in lanes() if each.runs_on_linux)
    settings = read_config(config.parent, file=config) if config else PackConfig()
    return list(variants_of(Request(lanes=names, sources=sources, **versions), settings, browser=not no_browser))
