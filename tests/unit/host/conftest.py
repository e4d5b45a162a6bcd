import pytest

from tests.unit.host.samples import own_machine


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    with own_machine(tmp_path_factory.mktemp("home")) as folder:
        yield folder


@pytest.fixture
def root(tmp_path):
    """A pack's folder, with a space and another script in its name."""
    (folder := tmp_path / "ComfyUI-Узлы 节点").mkdir()
    return folder
