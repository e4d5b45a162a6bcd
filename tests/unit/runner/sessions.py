"""A real Session for a pack in a folder, with no lane behind it."""

from types import SimpleNamespace

import pytest

from comfy_test.analysis.source import PackSource
from comfy_test.runner.observations import Raised
from comfy_test.runner.probe.channel import described
from comfy_test.runner.session import Session
from tests.e2e.harness import write

SERVER = "http://127.0.0.1:8188"


def session_for(tmp_path, files):
    comfyui, session = tmp_path / "ComfyUI", Session.__new__(Session)
    session.installed = write(comfyui / "custom_nodes" / "pack", files)
    session.source, session.gpu, session.secrets = PackSource(session.installed, files), None, set()
    session.logged_on_stand_ins = set()
    session.target = SimpleNamespace(
        inside=str,
        is_windows=False,
        server_folder=comfyui,
        baseline={"scripts": []},
        packages=dict,
        can_import=lambda _: False,
    )
    session.job = SimpleNamespace(
        places=SimpleNamespace(comfyui=str(comfyui)),
        pack=SimpleNamespace(name="pack", folder="pack", files=list(files), submodules=(), withheld=()),
        registry=SimpleNamespace(left_out={}),
        peers=(),
        cuda_packages=(),
        simulated_gpu=None,
        server_url=SERVER,
    )
    return session


def raised_by(session, call):
    """Run the pack's __init__.py and then a call, and return the exception as the probe describes it."""
    file, names = session.installed / "__init__.py", {}
    exec(compile(file.read_text(), str(file), "exec"), names)
    with pytest.raises(Exception, match=r".") as caught:
        eval(call, names)
    return Raised.model_validate(described(caught.value))
