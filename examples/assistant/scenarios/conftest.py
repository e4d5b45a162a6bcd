import pytest
from panel import Panel


@pytest.fixture
def panel(site, attempt):
    return Panel(site, attempt)
