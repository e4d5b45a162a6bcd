import sys
from types import SimpleNamespace

import pytest

from comfy_test.cli.app import main
from tests.unit.host.conftest import home, root  # noqa: F401
from tests.unit.host.samples import NODES, editor, write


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
def pack(root):  # noqa: F811
    """Two nodes, of which a workflow uses one."""
    return write(root, {"__init__.py": NODES, "requirements.txt": "", "workflows/blur.json": editor("Blur", "Save")})
