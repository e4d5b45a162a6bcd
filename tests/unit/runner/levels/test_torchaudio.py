from types import SimpleNamespace

import pytest

from comfy_test.analysis.source import PackSource
from comfy_test.runner.levels.registration.level import _undeclared_torchaudio
from tests.e2e.harness import write

GUARDED = "try:\n    import torchaudio\nexcept ImportError:\n    pass\n"


@pytest.mark.parametrize(
    ("comfyui", "requirements", "code", "lines"),
    [
        ("torch\n", "", "import os\nfrom torchaudio import transforms\n", [2]),
        ("torch\n", "", "def run():\n    import torchaudio\n", [2]),
        ("torch\r\ntorchaudio\r\n", "", "import torchaudio\n", []),
        ("torch\n", "TorchAudio>=2\n", "import torchaudio\n", []),
        ("torch\n", "", GUARDED, []),
    ],
)
def test_torchaudio_must_be_declared_where_comfyui_does_not_require_it(tmp_path, comfyui, requirements, code, lines):
    files = {"__init__.py": code, "requirements.txt": requirements}
    places = SimpleNamespace(comfyui=str(write(tmp_path / "ComfyUI", {"requirements.txt": comfyui})))
    session = SimpleNamespace(
        job=SimpleNamespace(places=places),
        source=PackSource(write(tmp_path / "pack", files), files),
        target=SimpleNamespace(can_import=lambda _: True),
    )

    assert [found.line for found in _undeclared_torchaudio(session)] == lines
