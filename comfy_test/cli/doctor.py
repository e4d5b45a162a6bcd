"""comfy-test doctor"""

import json
import sys
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.options import option, takes
from comfy_test.cli.variants import chosen_variants
from comfy_test.errors import EXIT_BROKEN

if TYPE_CHECKING:
    from comfy_test.host.variants import Variant

_COLOURS = {"ok": "green", "failed": "red", "unchecked": "dim", "lacking": "yellow"}


@takes(variants=chosen_variants)
def doctor(variants: list["Variant"], as_json: Annotated[bool, option("--json", text="Print JSON.")] = False) -> None:
    """Check the engine, disk, GPU, driver, toolkit and sources. Exits with 3 if a chosen lane can't run."""
    from comfy_test.cli.text import console_on, inert
    from comfy_test.host.doctor.examine import examine

    console, rows = console_on(sys.stdout), []
    wanted, names = [variant.wanted for variant in variants], ", ".join(variant.name for variant in variants)
    for check in examine(wanted):
        spare = check.cuda_only and not any(each.cuda for each in wanted)
        status = "lacking" if spare and check.status == "failed" else check.status
        rows.append({"name": check.name, "status": status, "detail": check.detail})
        if not as_json:
            lead = "Only CUDA lanes need it. " if status == "lacking" else ""
            line = inert(f"{status:11}{check.name:12}{lead}{check.detail}".rstrip())
            line.stylize(_COLOURS[status], 0, len(status))
            console.print(line, soft_wrap=True)
    failed = [row["name"] for row in rows if row["status"] == "failed"]
    if as_json:
        print(json.dumps({"schema": 1, "ready": not failed, "checks": rows}, indent=2))
    else:
        console.print(f"\nNot ready for {names}: see {', '.join(failed)}." if failed else f"\nReady for {names}.")
    if failed:
        raise typer.Exit(EXIT_BROKEN)
