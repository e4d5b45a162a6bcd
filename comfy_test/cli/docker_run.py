"""comfy-test docker run"""

from dataclasses import replace
from typing import Annotated

import typer

from comfy_test.cli.options import option, takes
from comfy_test.cli.running import Work, work_of
from comfy_test.cli.showing import Showing
from comfy_test.errors import ConfigError


@takes(work=work_of, showing=Showing)
def run(
    work: Work,
    showing: Showing,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many lanes at a time.")] = 1,
    watch: Annotated[bool, option("--watch", text="Keep the lane, and on each save run what it can affect.")] = False,
    dependency_layer: Annotated[
        bool,
        option("--dependency-layer", text="Keep the pack's wheels installed in an image.", variable="DEPENDENCY_LAYER"),
    ] = False,
    fresh: Annotated[bool, option("--fresh", text="Use no dependency layer and no download cache.")] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the tags of the run's images.")] = False,
) -> None:
    """Test a pack on a clean ComfyUI: install it, load it, and run its workflows in a browser."""
    from comfy_test.host.image_tags import image_tags
    from comfy_test.host.lanes import lanes
    from comfy_test.host.native.lanes import is_desktop
    from comfy_test.host.request import Native
    from comfy_test.model.lane import lane_named

    # A sweep meets each pack once, and would push out the caches of those that are run often.
    cached = not (fresh or work.sweep)
    request = replace(work.request, download_cache=cached, dependency_layer=cached and dependency_layer)
    work = replace(work, request=replace(request, remove_meanwhile=not work.sweep))
    if print_images:
        print("\n".join(dict.fromkeys(tag for request in work.requests for tag in image_tags(request))))
    elif watch:
        from comfy_test.cli.watch import watch_pack

        if work.sweep or request.update_goldens or request.neighbours or request.save_workflows:
            raise ConfigError(
                "--watch takes one pack, and none of --resume, --update-goldens, --with and --save-workflows."
            )
        watch_pack(request, showing)
    elif all(is_desktop(lane_named(name, lanes())) for name in request.lanes):  # As in 0.4: no container has the app.
        from comfy_test.host.native.site import NativeSite, check_flags

        check_flags(request := replace(request, native=Native()))
        replace(work, request=request).run(showing, jobs, NativeSite)
    else:
        work.run(showing, jobs)
