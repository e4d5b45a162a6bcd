from types import SimpleNamespace

import pytest

from comfy_test.analysis.source import PackSource
from comfy_test.runner.diagnosis.exceptions import _module
from comfy_test.runner.observations import Raised
from tests.e2e.harness import write


@pytest.mark.parametrize(
    ("module", "code", "words"),
    [("acme.extras", "import-failed", "has no such module"), ("cv2", "undeclared-python-dep", "opencv")],
)
def test_a_missing_part_of_the_packs_own_package_is_no_requirement(tmp_path, module, code, words):
    session = SimpleNamespace(
        source=PackSource(write(tmp_path, {"modules/acme/core.py": ""}), ["modules/acme/core.py"]),
        job=SimpleNamespace(pack=SimpleNamespace(name="Pack", submodules=())),
        target=SimpleNamespace(can_import=lambda _: False),
    )

    found, hint = _module(session, Raised(type="ModuleNotFoundError", message=f"No module named '{module}'"))

    assert found == code and words in hint
