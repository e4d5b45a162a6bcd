"""The commands `comfy-test k8s run`, `doctor`, `manifests`, `list` and `clean`, and the flags that select a cluster."""

import json
import sys
from collections.abc import Iterable, Sequence
from dataclasses import asdict, replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comfy_test.cli.display.options import DisplayOptions
from comfy_test.cli.flags.options import Text, option, takes
from comfy_test.cli.flags.packs import PackSelection, selection_of
from comfy_test.cli.flags.versions import ImageChoice, image_choice
from comfy_test.errors import BrokenError, ConfigError, unknown_name
from comfy_test.report.visible import visible

if TYPE_CHECKING:
    from comfy_test.executors.kubernetes.jobs import Listed
    from comfy_test.host.launchers.kubernetes.cluster import Cluster


_REMOVAL_SECONDS = 30
_Sweep = Annotated[Text, option("--sweep", text="Take only the Jobs of the sweep with this folder.", metavar="SWEEP")]
_Owner = Annotated[Text, option("--owner", text="Take only the Jobs of this owner.", metavar="NAME")]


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
    from comfy_test.host.launchers.kubernetes.cluster import Cluster
    from comfy_test.host.launchers.kubernetes.pool_file import read_pool

    return Cluster(read_pool(pool, namespace), kubeconfig, context)


@takes(work=selection_of, cluster=cluster_of, display=DisplayOptions)
def run(
    work: PackSelection,
    cluster: "Cluster",
    display: DisplayOptions,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Keep this many Jobs submitted.")] = 10,
    leave_jobs: Annotated[
        bool, option("--leave-jobs", text="On a signal, leave a sweep's running Jobs for --resume or --name.")
    ] = False,
    dry_run: Annotated[bool, option("--dry-run", text="Only print the Jobs.")] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the names of the Jobs' images.")] = False,
) -> None:
    """Test packs as `docker run` does, with a Job for each pack and lane."""
    from comfy_test.host.launchers.kubernetes.cluster import with_pool
    from comfy_test.host.launchers.kubernetes.dry_run import jobs_for
    from comfy_test.host.launchers.kubernetes.launcher import KubernetesLauncher

    if leave_jobs and not work.sweep:
        raise ConfigError("--leave-jobs is for a sweep, which can take its Jobs up again. Add --resume or --name.")
    work = replace(work, request=with_pool(work.request, cluster.pool))
    requests = work.requests if dry_run or print_images else []
    planned = (job for request in requests for job in jobs_for(request, cluster))
    if dry_run:
        _print(planned)
    elif print_images:
        pods = (job["spec"]["template"]["spec"] for job in planned)
        containers = (each for pod in pods for each in (*pod["containers"], *pod.get("initContainers", ())))
        print("\n".join(dict.fromkeys(container["image"] for container in containers)))
    else:
        work.run(display, jobs, partial(KubernetesLauncher, cluster, leave_jobs=leave_jobs))


@takes(choice=image_choice, cluster=cluster_of)
def doctor(
    choice: ImageChoice, cluster: "Cluster", as_json: Annotated[bool, option("--json", text="Print JSON.")] = False
) -> None:
    """Check a pool's rights, quota, images and network policies. The exit code is 3 if one of them fails."""
    from comfy_test.cli.display.checks import print_checks
    from comfy_test.host.features.pool.doctor import examine_pool
    from comfy_test.host.io.signals import interruptible
    from comfy_test.host.launchers.kubernetes.cluster import with_pool
    from comfy_test.model.event import Entry, Step

    def print_waits(entry: Entry) -> None:
        if isinstance(entry.event, Step) and entry.event.text.startswith("Waiting"):
            print(visible(entry.event.text), file=sys.stderr)

    choice = replace(choice, request=with_pool(choice.request, cluster.pool))
    with interruptible():
        print_checks(examine_pool(cluster, choice.request, choice.variants, print_waits), choice.variants, as_json)


@takes(choice=image_choice, cluster=cluster_of)
def pull_ahead(choice: ImageChoice, cluster: "Cluster") -> None:
    """Print DaemonSets that keep the lanes' images on the pool's nodes, for `kubectl apply`."""
    from comfy_test.host.features.pool.nightly import puller_for
    from comfy_test.host.io.git import Git
    from comfy_test.host.launchers.kubernetes.cluster import registry_of, with_pool
    from comfy_test.host.launchers.kubernetes.dry_run import image_names, namespace_of

    choice = replace(choice, request=(request := with_pool(choice.request, cluster.pool)))
    registry_of(pool := cluster.pool_for(request.sources), "Pulling ahead")
    images: dict[bool, dict[str, None]] = {}
    for spec in (variant.spec for variant in choice.variants):
        names = filter(None, image_names(spec, pool, Git(request.sources)))
        images.setdefault(spec.cuda is not None, {}).update(dict.fromkeys(names))
    _print([puller_for(names, cuda, pool, namespace_of(cluster)) for cuda, names in images.items()])


@takes(cluster=cluster_of)
def manifests(
    cluster: "Cluster",
    flags: Annotated[
        list[str] | None, typer.Argument(metavar="[-- FLAG...]", help="Flags for the nightly job's `k8s run`.")
    ] = None,
    nightly: Annotated[bool, option("--nightly", text="Add a CronJob that sweeps each night, and its volume.")] = False,
    packs_from: Annotated[
        Path | None, option(text="The nightly job's packs. Default: all of the Comfy Registry's.", metavar="FILE")
    ] = None,
    schedule: Annotated[str, typer.Option(metavar="CRON", help="When the nightly job starts, in UTC.")] = "0 6 * * *",
    volume_size: Annotated[str, typer.Option(metavar="SIZE", help="The size of the results' volume.")] = "100Gi",
    storage_class: Annotated[Text, option(text="That volume's class. Default: the cluster's.", metavar="NAME")] = None,
    viewer: Annotated[bool, option("--viewer", text="Print only a pod that serves the nightly job's results.")] = False,
    registry: Annotated[
        Text, option(text="The images' registry, if the pool has none.", metavar="HOST/PATH", variable="REGISTRY")
    ] = None,
) -> None:
    """Print a service account with minimal permissions, and the lanes' network policy, for `kubectl apply`."""
    from comfy_test.executors.kubernetes.rbac import rights_for
    from comfy_test.host.features.pool.nightly import Nightly, nightly_for, viewer_for
    from comfy_test.host.launchers.kubernetes.dry_run import namespace_of
    from comfy_test.host.settings.sources import Sources

    if (flags or packs_from) and not nightly:
        raise ConfigError("--packs-from and the flags after `--` are for the nightly job. Add --nightly.")
    registry = cluster.pool.registry or Sources(registry=registry and registry.strip().removesuffix("/")).registry
    pool, namespace = cluster.pool.model_copy(update={"registry": registry}), namespace_of(cluster)
    documents = [viewer_for(pool, namespace)] if viewer else rights_for(pool, namespace)
    if nightly:
        _check_run_flags(flags or [])
        documents += nightly_for(
            Nightly(packs_from, schedule, volume_size, storage_class, flags or []), pool, namespace
        )
    _print(documents)


def _check_run_flags(flags: list[str]) -> None:
    """Raise ConfigError for flags that `k8s run` would refuse, so that the first night is not lost."""
    from comfy_test.model.secrets import credentials_in, is_secret_variable

    app = typer.Typer(add_completion=False)
    app.command(add_help_option=False)(run)
    try:
        given = typer.main.get_command(app).make_context("comfy-test k8s run", list(flags)).params
    except typer.TyperException as error:
        raise ConfigError(f"The nightly job's `k8s run` would refuse its flags. {error.format_message()}") from None
    if any(is_secret_variable(*each.partition("=")[::2]) for each in given["env"] or ()) or any(
        map(credentials_in, flags)
    ):
        raise ConfigError(
            "The flags hold a secret, which all who can read the CronJob would see. "
            "Put it into the Secret comfy-test-nightly, and name it with --secret."
        )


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
def list_jobs(
    cluster: "Cluster",
    sweep: _Sweep = None,
    owner: _Owner = None,
    as_json: Annotated[bool, option("--json", text="Print JSON.")] = False,
) -> None:
    """List comfy-test's Jobs in the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs

    api = cluster.connect()
    jobs = our_jobs(api, sweep and Path(sweep).name, owner)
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
    sweep: _Sweep = None,
    owner: _Owner = None,
    dry_run: Annotated[bool, option("--dry-run", text="Only list what would be removed.")] = False,
) -> None:
    """Remove comfy-test's finished Jobs, or the named Jobs, and their pods from the namespace."""
    from comfy_test.executors.kubernetes.jobs import our_jobs, remove_job, wait_for_pods_to_go
    from comfy_test.model.finding import counted, listed

    api = cluster.connect()
    known = {job.name: job for job in our_jobs(api, sweep and Path(sweep).name, owner)}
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

    rows = [("JOB", "PACK", "LANE", "STATE", "CREATED", "OWNER", "SWEEP", "NODE")]
    for job in jobs:
        place = " ".join(filter(None, [job.node, job.detail]))
        rows.append((job.name, job.pack, job.lane, job.state, job.created, job.owner or "-", job.sweep or "-", place))
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(
            escaped_text("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()).plain
        )
