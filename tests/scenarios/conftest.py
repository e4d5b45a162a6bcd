from contextlib import closing

import pytest

from tests.scenarios.harness import Bench
from tests.scenarios.tiny_site import TinySite


@pytest.fixture
def site(tmp_path):
    with TinySite(tmp_path / "library") as site:
        yield site


@pytest.fixture
def bench(tmp_path, site):
    with closing(Bench(tmp_path, site.url)) as bench:
        yield bench
