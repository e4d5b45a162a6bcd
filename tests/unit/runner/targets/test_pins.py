from pathlib import Path

import pytest

from comfy_test.model.lock import DirectSource, Distribution
from comfy_test.runner.targets.pins import Pins

URL = "https://git.invalid/ann/tincture"
PACKAGES = {
    "pillow": Distribution(version="11.0"),
    "pillow-heif": Distribution(version="1.0"),
    "tincture": Distribution(version="2", direct=DirectSource(url=URL, commit="c0ffee", revision="main")),
}


def test_only_the_pin_that_is_refused_gives_way():
    pins = Pins.of(PACKAGES, "").less_those_in("Because you require pillow-heif>=2 and pillow-heif==1.0, we can ...")

    assert Path(pins.variables["PIP_CONSTRAINT"]).read_text() == "pillow==11.0\n"


@pytest.mark.parametrize(("line", "pinned"), [("", True), ("@main", True), (".git@main#egg=x", True), ("@fix", False)])
def test_a_git_requirement_keeps_its_commit_unless_the_pack_now_asks_for_another(line, pinned):
    variables = Pins.of(PACKAGES, line and f"git+{URL}{line}\n").variables
    overrides = Path(variables["UV_OVERRIDE"]).read_text() if "UV_OVERRIDE" in variables else ""

    assert overrides == (f"tincture @ git+{URL}@c0ffee\n" if pinned else "")
