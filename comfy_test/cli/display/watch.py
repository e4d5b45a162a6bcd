"""The terminal output of `comfy-test docker run --watch`."""

from __future__ import annotations

import json
import sys
from pathlib import Path
from typing import NoReturn

from comfy_test.cli.display.options import DisplayOptions, lane_as_json
from comfy_test.cli.display.text import console_on, escaped_text
from comfy_test.errors import ConfigError
from comfy_test.host.features.install_video import install_video_mode, make_install_video
from comfy_test.host.features.watch.loop import Watch, watching
from comfy_test.host.request import Request


def watch_pack(request: Request, display: DisplayOptions) -> NoReturn:
    """Run the pack, and run it again after each save, until the user presses Ctrl-C."""
    console = console_on(sys.stderr if display.as_json else sys.stdout)
    with watching(request) as watch:
        _show_a_run(watch, request, display)
        while True:
            console.print(
                escaped_text(
                    f"\nWatching {Path(request.pack).resolve()}. Save a file to run again; Ctrl-C ends.", "dim"
                )
            )
            watch.wait_for_a_save()
            console.print()
            try:
                _show_a_run(watch, request, display)
            except ConfigError as error:  # The user may have saved a config that is not finished yet.
                console.print(escaped_text(f"comfy-test: {error}", "red"))


def _show_a_run(watch: Watch, request: Request, display: DisplayOptions) -> None:
    video = install_video_mode()
    with display.view(sys.stderr if display.as_json else sys.stdout) as view:
        run = watch.run([view])
    view.conclude([run])
    if run.results.provenance.install_mode != "watch":
        make_install_video(run, video, request.sources, lambda line: print(line, file=sys.stderr))
    if display.as_json:
        print(json.dumps([lane_as_json(run)]), flush=True)
    if run.results.interrupted:
        raise KeyboardInterrupt
