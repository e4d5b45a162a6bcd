"""comfy-test docker run"""

from dataclasses import replace
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.options import option, takes
from comfy_test.cli.request import request_of
from comfy_test.cli.showing import Showing

if TYPE_CHECKING:
    from comfy_test.host.request import Request


@takes(request=request_of, showing=Showing)
def run(
    request: "Request",
    showing: Showing,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many lanes at a time.")] = 1,
    keep_clone: Annotated[bool, option("--keep-clone", text="Keep the clone of a remote pack.")] = False,
    persist: Annotated[bool, option("--persist", text="Keep that, and the lane's ComfyUI folder.")] = False,
    update_goldens: Annotated[
        bool, option("--update-goldens", text="Store the workflows' pictures and text in the pack, to compare with.")
    ] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the tags of the run's images.")] = False,
) -> None:
    """Test a pack on a clean ComfyUI: install it, load it, and run its workflows in a browser."""
    from comfy_test.cli.goldens import run_and_update
    from comfy_test.host.image_tags import image_tags
    from comfy_test.host.run import run_on_docker

    request = replace(request, jobs=jobs, keep_clone=keep_clone, persist=persist, update_goldens=update_goldens)
    if print_images:
        print("\n".join(image_tags(request)))
    elif update_goldens:
        run_and_update(request, showing)
    else:
        showing.run(request, lambda view: run_on_docker(request, [view]))
