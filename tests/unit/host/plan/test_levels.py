import pytest

from comfy_test.host.pack.config import levels_in
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.lane import lane_named
from comfy_test.model.levels import DEFAULT_LEVELS, LEVELS, up_to

ORDER = (
    "syntax coverage warnings hazards install registry registration javascript instantiation static_capture "
    "validation execution_light execution upgrade exercise custom pytest"
)


@pytest.mark.parametrize(
    ("names", "hook", "levels"),
    [
        (["hazards", "syntax", "syntax"], False, "syntax hazards"),
        (["registration"], False, "install registration"),
        (["Execution-Light"], False, "install registration execution_light"),
        (["javascript"], False, "install registration javascript"),
        (["syntax"], True, "syntax install registration custom"),
        (["ALL"], False, ORDER.replace(" custom", "")),
        (["Default", "pytest"], False, " ".join([*DEFAULT_LEVELS, "pytest"])),
        (["all"], True, ORDER),
    ],
)
def test_levels_pull_in_their_needs_and_keep_the_running_order(names, hook, levels):
    assert levels_in(names, hook) == tuple(levels.split())


def test_a_level_needs_only_what_earlier_ones_provide():
    provided = set()
    for level in LEVELS.values():
        assert level.needs <= provided
        provided |= level.provides


@pytest.mark.parametrize(
    ("last", "levels"),
    [
        ("syntax", "syntax"),
        ("hazards", "syntax hazards"),
        ("javascript", "syntax install registration javascript"),
        ("validation", "syntax install registration instantiation validation"),
        ("execution", "syntax install registration instantiation execution"),
    ],
)
def test_up_to_drops_later_levels_and_the_other_workflow_levels(last, levels):
    assert up_to(levels_in(None, hook=True), last) == tuple(levels.split())


def test_every_name_of_a_lane_leads_to_that_lane():
    for lane in lanes():
        for name in (lane.id, lane.key, lane.key.replace("cuda", "gpu").upper(), *lane.aliases):
            assert lane_named(name, lanes()) is lane
