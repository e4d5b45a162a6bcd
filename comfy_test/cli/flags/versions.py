"""The flags that choose lanes and their versions, also for the image commands, which have no pack."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from comfy_test.cli.flags.machine import sources_of
from comfy_test.cli.flags.options import Texts, option, split, takes

if TYPE_CHECKING:
    from comfy_test.host.pack.config import PackConfig
    from comfy_test.host.plan.variants import Variant
    from comfy_test.host.request import Request
    from comfy_test.host.settings.sources import Sources


Lanes = Annotated[Texts, option("--lane", text="A lane; repeat for more. Default: linux-cpu.", metavar="ID")]


def versions_of(
    comfyui_version: Annotated[
        Texts, option(text="Use latest, oldest, or a tag, branch or commit of ComfyUI; repeat for more.", metavar="REF")
    ] = None,
    python: Annotated[
        Texts, option(text="Use Python 3.10 to 3.14; repeat for more.", metavar="X.Y", variable="PYTHON_VERSION")
    ] = None,
    torch_version: Annotated[
        Texts,
        option(
            text="A torch version such as 2.16.0, or latest; repeat for more.", metavar="V", variable="TORCH_VERSION"
        ),
    ] = None,
    frontend_version: Annotated[
        Texts, option(text="A version such as 1.62.3, or latest; repeat for more. Default: ComfyUI's own.", metavar="V")
    ] = None,
    refresh: Annotated[bool, option("--refresh", text="Look up each `latest` again, ignoring the cache.")] = False,
) -> dict[str, Any]:
    """Return the fields of a request that the version flags set."""
    lists = {"comfyui_version": comfyui_version, "python": python, "torch": torch_version, "frontend": frontend_version}
    return {"refresh": refresh, **{field: ",".join(split(values)) or None for field, values in lists.items()}}


@dataclass(frozen=True)
class ImageChoice:
    """The lanes and versions that an image command's flags select."""

    request: "Request"
    config: "PackConfig"
    browser: bool

    @property
    def variants(self) -> list["Variant"]:
        """The selected variants of the lanes."""
        from comfy_test.host.plan.variants import variants_of

        return list(variants_of(self.request, self.config, self.browser))


@takes(versions=versions_of, sources=sources_of)
def image_choice(
    *,
    lane: Lanes = None,
    config: Annotated[
        Path | None, option("--config", "-c", text="Take versions and packages from this config.", metavar="FILE")
    ] = None,
    no_browser: Annotated[bool, option("--no-browser", text="Leave the browser's image out.")] = False,
    versions: dict[str, Any],
    sources: "Sources",
) -> ImageChoice:
    """Return the lanes and versions that the flags select. `--lane all` means every lane that has a Linux image."""
    from comfy_test.host.pack.config import PackConfig, read_config
    from comfy_test.host.request import Request
    from comfy_test.host.settings.lanes import lanes

    names = split(lane) or ("linux-cpu",)
    if "all" in map(str.lower, names):
        names = tuple(each.id for each in lanes() if each.runs_on_linux)
    settings = read_config(config.parent, file=config) if config else PackConfig()
    return ImageChoice(Request(lanes=names, sources=sources, **versions), settings, not no_browser)


@takes(choice=image_choice)
def chosen_variants(choice: ImageChoice) -> list["Variant"]:
    """Return the lane variants that the flags select."""
    return choice.variants
