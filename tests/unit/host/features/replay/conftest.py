import shutil
from pathlib import Path

import pytest

SAMPLES = Path(__file__).parents[4] / "samples"


@pytest.fixture
def lane(tmp_path):
    """A stored run of the example pack, where a run would have left it."""
    return shutil.copytree(SAMPLES / "format-1/linux-cpu", tmp_path / "логи logs/Swatches-1/main/linux-cpu")
