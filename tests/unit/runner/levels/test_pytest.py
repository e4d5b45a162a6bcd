from types import SimpleNamespace

import pytest

from comfy_test.runner.levels.pytest.inside.plugin import _reason
from comfy_test.runner.plugins import plugin

[FOLDER] = plugin("simulated_gpu")
MODULE = f"/ComfyUI/custom_nodes/{FOLDER}.protocol"


@pytest.mark.parametrize(
    ("message", "reason"),
    [
        (f"{MODULE}.NotSimulatedError: CUDA streams", "NotSimulatedError: CUDA streams"),
        (f"{MODULE}.MixedDevicesError: in `add`\nmore", "MixedDevicesError: in `add`"),
        ("requests.exceptions.ConnectionError: refused", "requests.exceptions.ConnectionError: refused"),
    ],
)
def test_a_reason_leaves_out_only_the_module_of_the_simulated_gpu(message, reason):
    crash = SimpleNamespace(reprcrash=SimpleNamespace(message=message))

    assert _reason(SimpleNamespace(passed=False, failed=True, longrepr=crash, longreprtext="")) == reason
