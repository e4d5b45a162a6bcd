"""comfy-test k8s list and clean"""

import json
from collections.abc import Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import typer

from comfy_test.cli.k8s_cluster import cluster_of
from comfy_test.cli.options import option, takes
from comfy_test.errors import BrokenError, unknown_name

if TYPE_CHECKING:
    from comfy_test.executors.kubernetes.jobs import Listed
    from comfy_test.host.cluster.site import Cluster

_REMOVAL_SECONDS = 30


@takes(cluster=cluster_of)
def list_jobs(cluster: "Cluster", as_json: Annotated[bool, option("--json", text="Print JSON.")] = False) -> None:
    """List this tool's Jobs in the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs

    api = cluster.connect()
    jobs = our_jobs(api)
    if as_json:
        print(json.dumps({"schema": 1, "namespace": api.namespace, "jobs": list(map(asdict, jobs))}, indent=2))
    elif jobs:
        _show(jobs)
    else:
        print(f"No Job of comfy-test's is in the namespace {api.namespace}.")


@takes(cluster=cluster_of)
def clean(
    cluster: "Cluster",
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB]...", help="Default: those that have finished.")
    ] = None,
    every: Annotated[bool, option("--all", text="Also remove those that run or wait, whoever started them.")] = False,
    dry_run: Annotated[bool, option("--dry-run", text="Only list what would go.")] = False,
) -> None:
    """Remove this tool's finished Jobs, or the named ones, and their pods from the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs, remove_job, wait_for_pods_to_go
    from comfy_test.model.finding import counted, listed

    api = cluster.connect()
    known = {job.name: job for job in our_jobs(api)}
    for name in set(names or ()) - known.keys():
        raise unknown_name("Job", name, known)
    jobs = [known[name] for name in dict.fromkeys(names or known) if names or every or known[name].state == "finished"]
    if not names and (unfinished := len(known) - len(jobs)):
        print(f"Leaving {counted(unfinished, 'unfinished Job')}. To remove one, name it; --all removes them all.")
    if not jobs:
        print("Nothing to remove.")
        return
    _show(jobs)
    if not dry_run:
        for job in jobs:
            remove_job(api, job.name)
        if left := wait_for_pods_to_go(api, {job.run_id for job in jobs}, _REMOVAL_SECONDS):
            raise BrokenError(
                f"The Jobs are removed, but these pods have not gone yet: {listed(left)}. Is their node up?"
            )
    print(f"{'Would remove' if dry_run else 'Removed'} {counted(len(jobs), 'Job')}.")


def _show(jobs: Sequence["Listed"]) -> None:
    from comfy_test.cli.text import inert

    rows = [("JOB", "PACK", "LANE", "STATE", "CREATED", "NODE")]
    rows += [(j.name, j.pack, j.lane, j.state, j.created, " ".join(filter(None, [j.node, j.detail]))) for j in jobs]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(inert("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()).plain)
