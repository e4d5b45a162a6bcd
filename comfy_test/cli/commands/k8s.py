"""The commands `comfy-test k8s run`, `manifests`, `list` and `clean`, and the flags that select a cluster."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import Text, option, takes
from comfy_test.cli.flags.packs import PackSelection, selection_of
from comfy_test.errors import BrokenError, unknown_name

if TYPE_CHECKING:
    from comfy_test.executors.kubernetes.jobs import Listed
    from comfy_test.host.launchers.kubernetes.launcher import Cluster


_REMOVAL_SECONDS = 30


def cluster_of(
    pool: Annotated[
        Path | None, option(text="The pool file. Default: ~/.comfy-test/pool.yaml.", metavar="FILE", variable="POOL")
    ] = None,
    namespace: Annotated[
        Text, option("--namespace", "-n", text="Override the pool's namespace.", metavar="NAME")
    ] = None,
    kubeconfig: Annotated[
        Path | None, option(text="The kubeconfig file. Default: kubectl's, or else this pod's account.", metavar="FILE")
    ] = None,
    context: Annotated[Text, option(text="Use this context of the kubeconfig.", metavar="NAME")] = None,
) -> "Cluster":
    """Return the cluster that the flags select."""
    from comfy_test.host.launchers.kubernetes.launcher import Cluster
    from comfy_test.host.launchers.kubernetes.pool_file import read_pool

    return Cluster(read_pool(pool, namespace), kubeconfig, context)


@takes(work=selection_of, cluster=cluster_of, display=DisplayOptions)
def run(
    work: PackSelection,
    cluster: "Cluster",
    display: DisplayOptions,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Keep this many Jobs submitted.")] = 10,
    dry_run: Annotated[bool, option("--dry-run", text="Only print the Jobs.")] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the names of the Jobs' images.")] = False,
) -> None:
    """Test packs as `docker run` does, with a Job for each pack and lane."""
    from comfy_test.host.launchers.kubernetes.dry_run import jobs_for
    from comfy_test.host.launchers.kubernetes.launcher import KubernetesLauncher

    planned = (job for request in work.requests for job in jobs_for(request, cluster))
    if dry_run:
        _print(planned)
    elif print_images:
        pods = (job["spec"]["template"]["spec"] for job in planned)
        containers = (each for pod in pods for each in (*pod["containers"], *pod.get("initContainers", ())))
        print("\n".join(dict.fromkeys(container["image"] for container in containers)))
    else:
        work.run(display, jobs, partial(KubernetesLauncher, cluster))


@takes(cluster=cluster_of)
def manifests(cluster: "Cluster") -> None:
    """Print a service account with minimal permissions, and the lanes' network policy, for `kubectl apply`."""
    from comfy_test.executors.kubernetes.rbac import rights_for
    from comfy_test.host.launchers.kubernetes.dry_run import namespace_of

    _print(rights_for(cluster.pool, namespace_of(cluster)))


def _print(documents: Iterable[dict[str, Any]]) -> None:
    import yaml

    class Plain(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Plain, value: str) -> yaml.ScalarNode:
        # Kubernetes reads some strings as numbers that PyYAML does not quote, such as the id 12e345678901.
        style = "|" if "\n" in value else "'" if value[:1].isdigit() or len(value) == 1 else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Plain.add_representer(str, text)
    for document in documents:
        print(yaml.dump(document, Dumper=Plain, explicit_start=True, sort_keys=False), end="", flush=True)


@takes(cluster=cluster_of)
def list_jobs(cluster: "Cluster", as_json: Annotated[bool, option("--json", text="Print JSON.")] = False) -> None:
    """List comfy-test's Jobs in the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs

    api = cluster.connect()
    jobs = our_jobs(api)
    if as_json:
        print(json.dumps({"schema": 1, "namespace": api.namespace, "jobs": list(map(asdict, jobs))}, indent=2))
    elif jobs:
        _show(jobs)
    else:
        print(f"comfy-test has no Job in the namespace {api.namespace}.")


@takes(cluster=cluster_of)
def clean(
    cluster: "Cluster",
    names: Annotated[
        list[str] | None, typer.Argument(metavar="[JOB]...", help="The Jobs to remove. Default: the finished Jobs.")
    ] = None,
    every: Annotated[bool, option("--all", text="Also remove running and waiting Jobs, of any user.")] = False,
    dry_run: Annotated[bool, option("--dry-run", text="Only list what would be removed.")] = False,
) -> None:
    """Remove comfy-test's finished Jobs, or the named Jobs, and their pods from the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs, remove_job, wait_for_pods_to_go
    from comfy_test.model.finding import counted, listed

    api = cluster.connect()
    known = {job.name: job for job in our_jobs(api)}
    if unknown := set(names or ()) - known.keys():
        raise unknown_name("Job", unknown.pop(), known)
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
    from comfy_test.cli.display.text import escaped_text

    rows = [("JOB", "PACK", "LANE", "STATE", "CREATED", "NODE")]
    rows += [(j.name, j.pack, j.lane, j.state, j.created, " ".join(filter(None, [j.node, j.detail]))) for j in jobs]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            escaped_text("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()).plain
        )
