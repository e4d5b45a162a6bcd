"""What a replay owns up to."""

import json

import pytest

from comfy_test.host.features.replay.gaps import gaps_between
from comfy_test.model.lock import Lock


def gaps(lane, path, value, **how):
    """Between a first run that had this value, and a replay that is the sample."""
    now, then = (json.loads((lane / "lock.json").read_bytes()) for _ in range(2))
    *tables, key = path.split("/")
    place = then
    for table in tables:
        place = place[table]
    place[key] = value
    return list(gaps_between(Lock(**then), Lock(**now), **{"same_pack": True, **how}))


OF_THE_WORLD = [
    ("tool_version", "0.9", "it was 0.9"),
    ("settings/secrets", ["HF_TOKEN"], "lacks: HF_TOKEN"),
    ("comfyui/content_hash", "0" * 64, "it was 00000000"),
    ("images/lane/id", "sha256:0", "lane image is a rebuild"),
    ("images/sidecar/id", "sha256:0", "Chromium may be newer"),
    ("images/inputs/architecture", "arm64", "it was arm64"),
    ("images", None, "are today's"),
    ("python", "3.12.1", "it was 3.12.1"),
    ("packages/webcolors/version", "1.0", "(was 1.0)"),
    ("gpu", {"name": "H100", "driver": "570"}, "it was H100"),
]
OF_THE_PACK = [
    ("pack/content_hash", "0", "The pack has different files"),
    ("settings/workflows/swirl", "0", "not the same: swirl"),
    ("packages/gone", {"version": "1"}, "gone is absent (was 1)"),
    ("verdict", "failed", "it was failed"),
    ("outputs/swirl/4-1", "0", "Outputs differ: swirl/4-1."),
]


@pytest.mark.parametrize(("path", "value", "says"), OF_THE_WORLD + OF_THE_PACK)
def test_each_difference_is_listed(lane, path, value, says):
    [gap] = gaps(lane, path, value)

    assert says in gap


@pytest.mark.parametrize(("path", "value", "says"), OF_THE_WORLD + OF_THE_PACK)
def test_with_a_fix_on_trial_only_the_world_counts(lane, path, value, says):
    assert bool(gaps(lane, path, value, same_pack=False)) == ((path, value, says) in OF_THE_WORLD)


@pytest.mark.parametrize("role", ["lane", "sidecar"])
def test_an_image_with_the_same_digest_is_the_same_under_another_stores_id(lane, role):
    then, now = (json.loads((lane / "lock.json").read_bytes()) for _ in range(2))
    digest = f"sha256:{'d' * 64}"
    then["images"][role]["digests"] = [f"ghcr.io/ann/{role}@{digest}"]
    now["images"][role] |= {"id": digest, "digests": then["images"][role]["digests"]}

    assert list(gaps_between(Lock(**then), Lock(**now), same_pack=True)) == []


def test_a_replay_that_did_not_finish_never_claims_to_be_the_same(lane):
    assert gaps(lane, "run_id", "another") == []
    assert "did not finish" in gaps(lane, "run_id", "another", finished=False)[0]


def test_what_another_copys_config_adds_or_removes_is_a_difference(lane):
    plain = Lock.model_validate_json((lane / "lock.json").read_bytes())
    settings = plain.settings.model_copy(update={"config_env": {"THREADS": "2"}})
    other = plain.model_copy(update={"peers": {"Helper": plain.pack}, "settings": settings})

    added, variables = gaps_between(plain, other, same_pack=False)

    assert ("did not have: Helper" in added, "THREADS" in variables) == (True, True)
    assert "lacks: Helper" in next(gaps_between(other, plain, same_pack=False))


def test_outputs_on_other_stand_ins_are_not_compared(lane):
    then, now = (json.loads((lane / "lock.json").read_bytes()) for _ in range(2))
    then["stand_ins"], then["outputs"]["swirl"]["4-1"] = {"swirl": {"left_out": ["Other"]}}, "0"

    [gap] = gaps_between(Lock(**then), Lock(**now), same_pack=True)
    [same] = gaps_between(Lock(**then), Lock(**now, stand_ins=then["stand_ins"]), same_pack=True)

    assert ("not compared: swirl" in gap, same) == (True, "Outputs differ: swirl/4-1.")
