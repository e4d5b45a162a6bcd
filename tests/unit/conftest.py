"""The fixtures that all unit tests share."""

import sys
from types import SimpleNamespace

import pytest

from comfy_test.cli.app import main
from tests.unit.host.samples import NODES, editor, own_machine, write


@pytest.fixture(autouse=True)
def home(tmp_path_factory):
    with own_machine(tmp_path_factory.mktemp("home")) as folder:
        yield folder


@pytest.fixture
def root(tmp_path):
    """A pack's folder, with a space and another script in its name."""
    (folder := tmp_path / "ComfyUI-Узлы 节点").mkdir()
    return folder


@pytest.fixture
def cli(monkeypatch, capsys, tmp_path):
    """Runs the program's entry point, from a folder of the test's own."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["comfy-test", *map(str, arguments)])
        with pytest.raises(SystemExit) as ended:
            main()
        out, err = capsys.readouterr()
        return SimpleNamespace(code=ended.value.code, out=out, err=err)

    return run


@pytest.fixture
def pack(root):
    """Two nodes, of which a workflow uses one."""
    return write(root, {"__init__.py": NODES, "requirements.txt": "", "workflows/blur.json": editor("Blur", "Save")})
