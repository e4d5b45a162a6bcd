"""The commands `comfy-test scenario init`, `task`, `list` and `fake-model`."""

import io
import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.flags.options import Logs, Text, Texts, option, split
from comfy_test.errors import EXIT_BROKEN, EXIT_PASSED, ConfigError
from comfy_test.host.settings.env import default_logs_folder

if TYPE_CHECKING:
    from comfy_test.host.settings.sources import Sources
    from comfy_test.scenarios.supervisor.workers import WorkerLocation

Site = Annotated[
    Text, option(text="A ComfyUI's address, or lane. Default: the pack's.", metavar="URL", variable="SITE")
]
Browser = Annotated[
    Text, option(text="Use chromium or firefox. Default: the pack's.", metavar="NAME", variable="BROWSER")
]
AsJson = Annotated[bool, option("--json", text="Print JSON.")]


def logs_folder(logs: Path | None) -> Path:
    """Return the absolute logs folder, from --logs or else the default."""
    return (logs or default_logs_folder()).expanduser().resolve()


@contextmanager
def place_to_load(sources: "Sources", site: str) -> Iterator["WorkerLocation"]:
    """Yield the location in which a scenario pack is loaded.

    A pack for the user's own site runs on this machine anyway. A pack for a lane is loaded in a container.
    """
    from comfy_test.cli.display.options import DisplayOptions
    from comfy_test.host.io.journal import Journal
    from comfy_test.scenarios.model.run import LANE
    from comfy_test.scenarios.supervisor.workers import WorkerLocation

    if site != LANE:
        yield WorkerLocation()
        return
    from comfy_test.scenarios.lane.containers import container_for_loading

    with (
        DisplayOptions().view(sys.stderr) as view,
        container_for_loading(sources, Journal(io.StringIO(), sources.logins(), [view])) as place,
    ):
        yield place


def init(extension: Annotated[Path, typer.Argument(help="The folder of your extension.")] = Path()) -> None:
    """Write a first scenario pack into an extension's folder."""
    from comfy_test.scenarios.store.pack_folder import write_starter

    for file in write_starter(extension):
        print(f"Wrote {file}")
    print("Run it with `comfy-test scenario run` in the extension's folder.")


def task(
    pack: Annotated[Path, typer.Argument(help="A scenario pack, or the extension that has one.")],
    name: Annotated[str, typer.Argument(help="The task, such as put-back. `scenario list PACK` lists them.")],
    site: Site = None,
    browser: Browser = None,
    delete: Annotated[Texts, option(text="Make clean-up delete this backup too.", metavar="BACKUP")] = None,
    logs: Logs = None,
    as_json: AsJson = False,
) -> None:
    """Run one of a pack's tasks, such as restoring your library."""
    from comfy_test.cli.display.text import console_on, escaped_text
    from comfy_test.scenarios.tasks import run_task

    result = run_task(pack, name, logs_folder(logs), site, browser, split(delete))
    if as_json:
        print(json.dumps(result.model_dump(mode="json"), indent=2))
    else:
        console_on(sys.stdout if result.ok else sys.stderr).print(escaped_text(result.text), soft_wrap=True)
    raise typer.Exit(EXIT_PASSED if result.ok else EXIT_BROKEN)


def list_pack_or_runs(
    pack: Annotated[
        Path | None, typer.Argument(help="A scenario pack. Default: list the runs.", show_default=False)
    ] = None,
    site: Site = None,
    logs: Logs = None,
    as_json: AsJson = False,
) -> None:
    """List a pack's tests, settings and tasks. With no pack, list the runs."""
    from comfy_test.cli.display.scenario import list_pack, list_runs
    from comfy_test.host.settings.sources import Sources
    from comfy_test.scenarios.control import load

    if pack:
        list_pack(load(pack, site, partial(place_to_load, Sources.from_variables())), as_json)
    else:
        list_runs(logs_folder(logs), as_json)


def fake_model(
    port: Annotated[int, typer.Option(min=0, max=65535, metavar="N", help="The port, or 0 for any free port.")] = 0,
    host: Annotated[str, typer.Option(metavar="ADDRESS", help="The address to listen on.")] = "127.0.0.1",
    script: Annotated[Path | None, option(text="A JSON list of exact answers, to give first.", metavar="FILE")] = None,
    seed: Annotated[int | None, option(text="The seed, which makes answers repeatable.", metavar="N")] = None,
) -> None:
    """Serve a fake OpenAI-style model that generates its answers, until Ctrl-C."""
    from comfy_test.scenarios.supervisor.workers import require_extra

    require_extra()
    from comfy_test.scenarios.fake_model.answers import script_in
    from comfy_test.scenarios.fake_model.server import FakeModelServer

    try:
        answers = script_in(script.expanduser().read_bytes()) if script else []
    except OSError as error:
        raise ConfigError(f"{script} can't be read: {error.strerror}.") from None
    with FakeModelServer(host, port, answers, seed) as server:
        print(server.url, flush=True)
        server.serve_forever()
