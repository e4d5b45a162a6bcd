"""The Typer app with all commands, and the entry point of `comfy-test`.

Each command imports what it needs when it runs, so that --help is fast.
"""

from __future__ import annotations

import sys
from collections.abc import Callable
from typing import Annotated

import typer

from comfy_test.cli.commands import bisect, lint, publish, replay, report, repro, run, scenario, setup
from comfy_test.cli.commands import k8s as k8s_jobs
from comfy_test.cli.commands import k8s as k8s_run
from comfy_test.cli.commands import lint as coverage
from comfy_test.cli.commands import machine as doctor
from comfy_test.cli.commands import machine as lanes
from comfy_test.cli.commands import publish as gate
from comfy_test.cli.commands import publish as generate_index
from comfy_test.cli.commands import report as serve
from comfy_test.cli.commands.docker import build, images, interactive
from comfy_test.cli.commands.docker import run as docker_run
from comfy_test.cli.display.help import lay_out_help
from comfy_test.cli.display.streams import guard_output, tolerant_streams
from comfy_test.errors import EXIT_BROKEN, EXIT_INTERRUPTED, TestError
from comfy_test.host.settings.env import load_settings_file
from comfy_test.report.visible import visible

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
docker = typer.Typer()
app.add_typer(docker, name="docker")
docker.command("run")(docker_run.run)
docker.command("shell")(interactive.shell)
docker.command("up")(interactive.up)
docker.command("build")(build.build)
docker.command("list")(images.list_images)
docker.command("push")(build.push)
docker.command("pull")(build.pull)
docker.command("prune")(images.prune)
k8s = typer.Typer(no_args_is_help=True, help="Run lanes as Jobs on a Kubernetes cluster.")
app.add_typer(k8s, name="k8s")
k8s.command("run")(k8s_run.run)
k8s.command("manifests")(k8s_run.manifests)
k8s.command("doctor")(k8s_run.doctor)
k8s.command("pull-ahead")(k8s_run.pull_ahead)
k8s.command("list")(k8s_jobs.list_jobs)
k8s.command("clean")(k8s_jobs.clean)
app.add_typer(scenario.app, name="scenario")
_COMMANDS: tuple[Callable[..., None], ...] = (
    run.run,
    replay.rerun,
    replay.diff,
    repro.repro,
    bisect.bisect,
    report.report,
    serve.serve,
    lint.lint,
    coverage.coverage,
    setup.init,
    setup.schema,
    setup.paths,
    lanes.lanes,
    doctor.doctor,
    publish.publish,
    generate_index.generate_index,
    gate.gate,
    publish.promote,
)
for command in _COMMANDS:
    app.command()(command)
lay_out_help(app)


@docker.callback(invoke_without_command=True)
def _docker(context: typer.Context) -> None:
    """Run lanes on a Docker engine, and manage their images. With no command, list the images."""
    if context.invoked_subcommand is None:
        images.list_images()


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"comfy-test {version('comfy-test')}")
        raise typer.Exit


@app.callback()
def _top(
    _: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Test that a ComfyUI node pack works on a clean machine. Start with `comfy-test docker run`."""


@tolerant_streams()
def main() -> None:
    """Run the command line, and turn each error into a message and an exit code."""
    guard_output()
    try:
        load_settings_file()
        app(prog_name="comfy-test")
    except TestError as error:
        print(visible(f"comfy-test: {error}"), file=sys.stderr)
        sys.exit(error.exit_code)
    except KeyboardInterrupt:
        sys.exit(EXIT_INTERRUPTED)
    except Exception as error:  # noqa: BLE001 - Python's own exit code, 1, would mean that the pack failed.
        from traceback import format_exc

        from comfy_test.host.output.folders import disk_full_message, is_full

        message = disk_full_message(error) if is_full(error) else f"This is a bug in comfy-test itself.\n{format_exc()}"
        print(f"comfy-test: {message}", file=sys.stderr)
        sys.exit(EXIT_BROKEN)
