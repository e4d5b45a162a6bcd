"""comfy-test k8s run and manifests"""

from collections.abc import Iterable
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer

from comfy_test.cli.k8s_cluster import cluster_of
from comfy_test.cli.options import option, takes
from comfy_test.cli.running import Work, work_of
from comfy_test.cli.showing import Showing

if TYPE_CHECKING:
    from comfy_test.host.cluster.site import Cluster


@takes(work=work_of, cluster=cluster_of, showing=Showing)
def run(
    work: Work,
    cluster: "Cluster",
    showing: Showing,
    jobs: Annotated[int, typer.Option("--jobs", "-j", min=1, metavar="N", help="Keep this many Jobs submitted.")] = 10,
    dry_run: Annotated[bool, option("--dry-run", text="Only print the Jobs.")] = False,
    print_images: Annotated[bool, option("--print-images", text="Only print the names of their images.")] = False,
) -> None:
    """Test packs as `docker run` does, with a Job for each pack and lane."""
    from comfy_test.host.cluster.dry_run import jobs_for
    from comfy_test.host.cluster.site import ClusterSite

    planned = (job for request in work.requests for job in jobs_for(request, cluster))
    if dry_run:
        _print(planned)
    elif print_images:
        pods = (job["spec"]["template"]["spec"] for job in planned)
        containers = (each for pod in pods for each in (*pod["containers"], *pod.get("initContainers", ())))
        print("\n".join(dict.fromkeys(container["image"] for container in containers)))
    else:
        work.run(showing, jobs, partial(ClusterSite, cluster))


@takes(cluster=cluster_of)
def manifests(cluster: "Cluster") -> None:
    """Print a service account with the least rights, and the lanes' network policy, for `kubectl apply`."""
    from comfy_test.executors.kubernetes.rights import rights_for
    from comfy_test.host.cluster.dry_run import namespace_of

    _print(rights_for(cluster.pool, namespace_of(cluster)))


def _print(documents: Iterable[dict[str, Any]]) -> None:
    import yaml

    class Plain(yaml.SafeDumper):
        def ignore_aliases(self, data: Any) -> bool:
            return True

    def text(dumper: Plain, value: str) -> yaml.ScalarNode:
        # Kubernetes reads more words as numbers than this writer does, such as the id 12e345678901.
        style = "|" if "\n" in value else "'" if value[:1].isdigit() or len(value) == 1 else None
        return dumper.represent_scalar("tag:yaml.org,2002:str", value, style)

    Plain.add_representer(str, text)
    for document in documents:
        print(yaml.dump(document, Dumper=Plain, explicit_start=True, sort_keys=False), end="", flush=True)
