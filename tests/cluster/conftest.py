import pytest

from tests.cluster.harness import Tool


@pytest.fixture
def tool(cluster, small_registry, tmp_path):
    """Each test must leave nothing in the namespace."""
    tool = Tool(cluster, small_registry, tmp_path)
    yield tool
    tool.close()
    left = cluster.leftovers
    if left:
        tool.k8s("clean", "--all")
    assert left == []
