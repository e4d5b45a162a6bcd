"""The flags that say which cluster, and where on it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from comfy_test.cli.options import Text, option

if TYPE_CHECKING:
    from comfy_test.host.cluster.site import Cluster


def cluster_of(
    pool: Annotated[
        Path | None, option(text="The pool file. Default: ~/.comfy-test/pool.yaml.", metavar="FILE", variable="POOL")
    ] = None,
    namespace: Annotated[Text, option("--namespace", "-n", text="In place of the pool's.", metavar="NAME")] = None,
    kubeconfig: Annotated[Path | None, option(text="Default: kubectl's, else this pod's.", metavar="FILE")] = None,
    context: Annotated[Text, option(text="A context of the kubeconfig.", metavar="NAME")] = None,
) -> "Cluster":
    from comfy_test.host.cluster.pool_file import read_pool
    from comfy_test.host.cluster.site import Cluster

    return Cluster(read_pool(pool, namespace), kubeconfig, context)
