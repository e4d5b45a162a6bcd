"""What the contract suite and the cluster's tests share. Each imports what it needs, so that other tests don't."""

import signal

import pytest

# Under nohup, the commands that the tests start would inherit the ignoring of SIGHUP. A handler is not inherited.
if hasattr(signal, "SIGHUP") and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:
    signal.signal(signal.SIGHUP, lambda *_: None)


@pytest.fixture(scope="session")
def small_image():
    from tests.cluster.small_image import built

    with built() as image:
        yield image


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    from tests.cluster.harness import any_cluster

    with any_cluster(tmp_path_factory.mktemp("cluster")) as found:
        yield found


@pytest.fixture(scope="session")
def small_registry(small_image, cluster, tmp_path_factory):
    from tests.cluster.small_image import published

    with published(small_image, tmp_path_factory.mktemp("registry")) as registry:
        yield registry
