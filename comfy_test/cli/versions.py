"""The flags that say which lanes, in which versions."""

from typing import Annotated, Any

from comfy_test.cli.options import Texts, option, split

Lanes = Annotated[Texts, option("--lane", text="A lane; repeat for more. Default: linux-cpu.", metavar="ID")]


def versions_of(
    comfyui_version: Annotated[
        Texts, option(text="latest, a tag, a branch or a commit; repeat for more.", metavar="REF")
    ] = None,
    python: Annotated[
        Texts, option(text="3.10 to 3.14; repeat for more.", metavar="X.Y", variable="PYTHON_VERSION")
    ] = None,
    torch_version: Annotated[
        Texts, option(text="Such as 2.16.0, or latest; repeat for more.", metavar="V", variable="TORCH_VERSION")
    ] = None,
    frontend_version: Annotated[
        Texts, option(text="Such as 1.62.3, or latest; repeat for more. Default: ComfyUI's own.", metavar="V")
    ] = None,
    refresh: Annotated[bool, option("--refresh", text="Look up each `latest` again, even if done today.")] = False,
) -> dict[str, Any]:
    """Fields of a request."""
    lists = {"comfyui_version": comfyui_version, "python": python, "torch": torch_version, "frontend": frontend_version}
    return {"refresh": refresh, **{field: ",".join(split(values)) or None for field, values in lists.items()}}
