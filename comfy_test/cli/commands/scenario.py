"""The `comfy-test scenario` commands that start or control a run."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comfy_test.cli.commands import scenario_records, scenario_tools
from comfy_test.cli.commands.scenario_tools import Browser, Site, logs_folder
from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.machine import machine_of
from comfy_test.cli.flags.options import Logs, Text, Texts, option, split, takes
from comfy_test.cli.flags.versions import versions_of
from comfy_test.errors import ConfigError

if TYPE_CHECKING:
    from comfy_test.host.request import Request

Run = Annotated[Text, typer.Argument(help="A run's id or folder. Default: the latest.", show_default=False)]

app = typer.Typer(no_args_is_help=True, help="Test an extension's UI in a browser, and then restore your data.")


@takes(versions=versions_of, machine=machine_of)
def _request_of(versions: dict[str, Any], machine: "Request") -> "Request":
    """Return the request for a scenario's lane. On the user's own site, only its logs folder is used."""
    return replace(machine, **versions)


@app.command()
@takes(machine=_request_of, display=DisplayOptions)
def run(
    *,
    pack: Annotated[Path, typer.Argument(help="A scenario pack, or the extension that has one.")] = Path(),
    settings: Annotated[Texts, option("--set", text="Change a setting; repeat for more.", metavar="NAME=VALUE")] = None,
    section: Annotated[Texts, option(text="Run this section's tests.", metavar="NAME")] = None,
    tag: Annotated[Texts, option(text="Run the tests with this tag.", metavar="NAME")] = None,
    test: Annotated[Texts, option("--test", "--id", text="Run this test, and what it needs.", metavar="ID")] = None,
    site: Site = None,
    browser: Browser = None,
    lane: Annotated[str, typer.Option(metavar="ID", help="The lane to use, if the site is a lane.")] = "linux-cpu",
    headed: Annotated[bool, option("--headed", text="Show the browser's window. It needs --site.")] = False,
    display: DisplayOptions,
    machine: "Request",
) -> None:
    """Run a pack's scenarios, in a lane or on your own ComfyUI. Ctrl-C stops the run, and `resume` continues it."""
    from comfy_test.cli.display.scenario import follow
    from comfy_test.scenarios.control import create
    from comfy_test.scenarios.model.run import Selection

    selection = Selection(sections=split(section), tags=split(tag), ids=split(test))
    given = dict(map(_setting, settings or ()))
    loader = partial(scenario_tools.place_to_load, machine.sources)
    follow(create(pack, machine.logs, given, selection, site, browser, lane, loader, headed), (), machine, display)


@app.command()
@takes(machine=_request_of, display=DisplayOptions)
def resume(*, run: Run = None, display: DisplayOptions, machine: "Request") -> None:
    """Continue a run that was paused, stopped or killed."""
    from comfy_test.cli.display.scenario import follow, print_json
    from comfy_test.scenarios.control import check_resumable, unpause
    from comfy_test.scenarios.store.runs import run_named

    if not unpause(folder := run_named(machine.logs, run)):
        check_resumable(folder)
        follow(folder, (), machine, display)
    print_json(folder) if display.as_json else print(f"The run {folder.id} continues in the process that started it.")


@app.command()
@takes(machine=_request_of, display=DisplayOptions)
def redo(
    *,
    run: Run = None,
    attempt: Annotated[Texts, option(text="Redo this attempt, such as new-style.2, instead.", metavar="KEY")] = None,
    display: DisplayOptions,
    machine: "Request",
) -> None:
    """Run a run's broken attempts again, with the pack as it is now."""
    from comfy_test.cli.display.scenario import follow
    from comfy_test.scenarios.control import attempts_to_redo
    from comfy_test.scenarios.store.runs import run_named

    folder = run_named(machine.logs, run)
    follow(folder, attempts_to_redo(folder, split(attempt)), machine, display)


@app.command()
def pause(run: Run = None, logs: Logs = None) -> None:
    """Pause a run after its current attempt. While it is paused, the put-back task restores your library."""
    from comfy_test.scenarios import control
    from comfy_test.scenarios.store import runs

    control.pause(folder := runs.run_named(logs_folder(logs), run))
    print(f"The run {folder.id} pauses when its current attempt has ended.")


@app.command()
def stop(run: Run = None, logs: Logs = None) -> None:
    """Stop a run now, and restore your library."""
    from comfy_test.scenarios import control
    from comfy_test.scenarios.store import runs

    control.stop(folder := runs.run_named(logs_folder(logs), run))
    print(f"The run {folder.id} is stopping.")


for command in (scenario_records.exclude, scenario_records.relabel, scenario_records.overrule, scenario_records.delete):
    app.command()(command)
app.command()(scenario_tools.init)
app.command()(scenario_tools.task)
app.command("list")(scenario_tools.list_pack_or_runs)
app.command()(scenario_tools.fake_model)


def _setting(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name.strip() and equals):
        raise ConfigError(f"--set takes NAME=VALUE, not '{text}'.")
    return name, value
