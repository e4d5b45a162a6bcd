"""comfy-test docker run"""

from typing import Annotated

import typer

from comfy_test.cli.options import option, takes
from comfy_test.cli.running import Work, work_of
from comfy_test.cli.showing import Showing


@takes(work=work_of, showing=Showing)
def run(
    work: Work,
    showing: Showing,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many lanes at a time.")] = 1,
    print_images: Annotated[bool, option("--print-images", text="Only print the tags of the run's images.")] = False,
) -> None:
    """Test a pack on a clean ComfyUI: install it, load it, and run its workflows in a browser."""
    from comfy_test.host.image_tags import image_tags

    if print_images:
        print("\n".join(dict.fromkeys(tag for request in work.requests for tag in image_tags(request))))
    else:
        work.run(showing, jobs)
