"""The output of `doctor` and `k8s doctor`: a line for each check, and whether the lanes can run."""

from __future__ import annotations

import json
import sys
from collections.abc import Iterable, Sequence

import typer

from comfy_test.cli.display.text import console_on, escaped_text
from comfy_test.errors import EXIT_BROKEN
from comfy_test.host.features.doctor.machine import Check
from comfy_test.host.plan.variants import Variant

_COLOURS = {"ok": "green", "failed": "red", "unchecked": "dim", "lacking": "yellow"}


def print_checks(checks: Iterable[Check], variants: Sequence[Variant], as_json: bool) -> None:
    """Print each check as it is made, and exit with 3 if one that these lanes need has failed."""
    console, rows = console_on(sys.stdout), []
    names = ", ".join(variant.name for variant in variants)
    for check in checks:
        spare = check.cuda_only and not any(variant.spec.cuda for variant in variants)
        status = "lacking" if spare and check.status == "failed" else check.status
        rows.append({"name": check.name, "status": status, "detail": check.detail})
        if not as_json:
            lead = "Only CUDA lanes need it. " if status == "lacking" else ""
            line = escaped_text(f"{status:11}{check.name:12}{lead}{check.detail}".rstrip())
            line.stylize(_COLOURS[status], 0, len(status))
            console.print(line, soft_wrap=True)
    failed = [row["name"] for row in rows if row["status"] == "failed"]
    if as_json:
        print(json.dumps({"schema": 1, "ready": not failed, "checks": rows}, indent=2))
    else:
        console.print(f"\nNot ready for {names}: see {', '.join(failed)}." if failed else f"\nReady for {names}.")
    if failed:
        raise typer.Exit(EXIT_BROKEN)
