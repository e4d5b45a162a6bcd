"""The messages of a pull or a push, as an engine sends them that has dropped the deprecated keys."""

from types import SimpleNamespace

import pytest

from comfy_test.host.images.names import can_be_pulled
from comfy_test.host.images.registry import TransferError, transfer


def logged(*items):
    lines = []
    list(transfer(lambda: iter(items), SimpleNamespace(now=lambda: 2.0, log=lambda line, _: lines.append(line))))
    return lines


@pytest.mark.parametrize("item", [{"errorDetail": {"message": "denied."}}, {"error": "denied."}])
def test_either_key_tells_of_a_failure(item):
    with pytest.raises(TransferError, match=r"^denied$"):
        logged({"status": "Pulling"}, item)


def test_progress_is_told_from_its_numbers():
    item = {"id": "ab12", "status": "Downloading", "progressDetail": {"current": 1_500_000, "total": 40_000_000}}

    assert logged(item) == ["ab12 Downloading 1.5 MB of 40.0 MB"]


@pytest.mark.parametrize("registry", ["", "localhost/", "docker.io/"])
def test_a_local_name_in_a_stored_lock_is_never_pulled(registry):
    assert not can_be_pulled(f"{registry}comfy-test/lane@sha256:{'0' * 64}")
    assert can_be_pulled(f"localhost:5000/comfy-test/lane@sha256:{'0' * 64}")
