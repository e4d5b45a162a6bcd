"""The `comfy-test docker run` command."""

from dataclasses import replace
from typing import Annotated

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import option, takes
from comfy_test.cli.flags.packs import PackSelection, selection_of
from comfy_test.errors import ConfigError


@takes(work=selection_of, display=DisplayOptions)
def run(
    work: PackSelection,
    display: DisplayOptions,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Run this many lanes at a time.")] = 1,
    watch: Annotated[bool, option("--watch", text="Keep the lane, and rerun what each save affects.")] = False,
    dependency_layer: Annotated[
        bool,
        option("--dependency-layer", text="Keep the pack's wheels installed in an image.", variable="DEPENDENCY_LAYER"),
    ] = False,
    fresh: Annotated[bool, option("--fresh", text="Use no dependency layer and no download cache.")] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the tags of the run's images.")] = False,
    print_stable_images: Annotated[
        bool, option("--print-stable-images", text="The same, without those that follow a branch of ComfyUI.")
    ] = False,
) -> None:
    """Test a pack on a clean ComfyUI: install it, load it, and run its workflows in a browser."""
    from comfy_test.host.features.image_tags import image_tags
    from comfy_test.host.plan.native import is_desktop
    from comfy_test.host.request import Native
    from comfy_test.host.settings.lanes import lanes
    from comfy_test.model.lane import lane_named

    # A sweep tests each pack once, so its caches would only evict those of packs that are tested often.
    cached = not (fresh or work.sweep)
    request = replace(work.request, download_cache=cached, dependency_layer=cached and dependency_layer)
    work = replace(work, request=replace(request, remove_in_background=not work.sweep))
    if print_images or print_stable_images:
        tags = (tag for request in work.requests for tag in image_tags(request, print_stable_images))
        print("\n".join(dict.fromkeys(tags)))
    elif watch:
        from comfy_test.cli.display.watch import watch_pack

        if work.sweep or request.update_goldens or request.neighbours or request.save_workflows:
            raise ConfigError(
                "--watch takes one pack, and none of --resume, --update-goldens, --with and --save-workflows."
            )
        watch_pack(request, display)
    # No container has the Desktop app, so it runs natively, as in 0.4.
    elif all(is_desktop(lane_named(name, lanes())) for name in request.lanes):
        from comfy_test.host.launchers.native.launcher import NativeLauncher, check_flags

        check_flags(request := replace(request, native=Native()))
        replace(work, request=request).run(display, jobs, NativeLauncher)
    else:
        work.run(display, jobs)
