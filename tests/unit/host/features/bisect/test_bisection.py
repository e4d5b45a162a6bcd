"""The whole search, with lanes that only pretend to run."""

from types import SimpleNamespace

import pytest

from comfy_test.host.features.bisect.bisection import Bisection
from comfy_test.host.features.bisect.faults import EXIT_CODES
from comfy_test.host.features.bisect.output import as_json, conclusion
from comfy_test.host.request import Request
from tests.unit.host.features.bisect.histories import error, history_of, lane, line, numbers, repository

GONE, ANOTHER = error(), error(message="cannot import name 'another'")
RAISED = error("execution", "It raised", "node-raised", workflow="second")


@pytest.fixture
def search(tmp_path):
    def run(resolver, parents=None, good="c0"):
        """`world` gives the lane of a commit's number and the request."""
        history, said, asked = history_of(repository(tmp_path, parents or line(16)), good), [], []

        def attempt(commit, request):
            asked.append(request)
            return resolver(int(commit.subject), request)

        outcome = Bisection(
            history, Request(), attempt, SimpleNamespace(say=lambda line, *_: said.append(line), trying=id)
        ).run()
        text, shas = "\n".join([*said, *conclusion(outcome)]), {int(c.subject): s for s, c in history.commits.items()}
        code, document = EXIT_CODES[outcome.ending], as_json(outcome)
        return SimpleNamespace(outcome=outcome, code=code, text=text, json=document, asked=asked, sha=shas)

    return run


def broken_from(culprit, **special):
    def resolver(number, request):
        return special.get(f"c{number}") or lane(*[GONE] * (number >= culprit), levels=request.levels)

    return resolver


def test_the_culprit_is_named_and_only_the_needed_levels_run_after_the_first(search):
    done = search(broken_from(11, c8=lane(unusable=True)))

    assert (done.code, done.json["answer"]) == (0, {"commit": done.sha[11], "subject": "11"})
    assert [step["verdict"] for step in done.json["steps"][:3]] == ["bad", "good", "skip"]
    assert [request.levels for request in done.asked[:2]] == [None, ("install", "registration")]


@pytest.mark.parametrize(
    ("ends", "words"),
    [
        ({"c16": lane()}, "passes. The levels that ran: syntax, install"),
        ({"c16": lane(unusable=True)}, "can't be tested. ComfyUI doesn't boot"),
        ({"c0": lane(unusable=True)}, "can't be tested. ComfyUI doesn't boot"),
        ({"c0": lane(GONE)}, "fails, in the same way as --bad"),
        ({"c0": lane(ANOTHER)}, "in another way than --bad: core-import-moved: cannot import name 'another'"),
    ],
)
def test_an_end_that_is_not_as_said_stops_the_search(search, ends, words):
    done = search(broken_from(11, **ends))

    assert (done.code, done.json["answer"], done.json["candidates"]) == (2, None, [])
    assert words in done.text
    assert len(done.asked) <= 2


def test_a_fault_that_was_there_before_the_ends_parted_is_not_blamed_on_a_later_commit(search):
    done = search(broken_from(1, c2=lane()), [[], [0], [1], [1], [3]], good="c2")

    assert done.code == 2
    assert f"{done.sha[1][:8]}, where --good and --bad parted, fails" in done.text


def test_skips_that_leave_several_commits_name_no_answer(search):
    done = search(broken_from(9, c8=lane(unusable=True), c9=lane(unusable=True)))

    assert (done.code, done.outcome.answer, numbers(done.outcome.suspects)) == (1, None, [8, 9, 10])
    assert all(f"{kind:7} {done.sha[n]} {n}" in done.text for n, kind in {8: "skip", 9: "skip", 10: "bad"}.items())


def test_a_broken_run_ends_the_search_and_rules_nothing_out(search):
    done = search(broken_from(11, c12=lane(broken="The engine went away.")))

    assert (done.code, done.json["steps"][-1]["verdict"]) == (3, "broken")
    assert numbers(done.outcome.suspects) == list(range(9, 17))
    assert "The engine went away." in done.text


def test_an_interrupt_says_the_range_so_far(search):
    def resolver(number, request):
        if number == 10:
            raise KeyboardInterrupt
        return broken_from(11)(number, request)

    done = search(resolver)

    assert (done.code, done.json["answer"]) == (130, None)
    assert f"4 of 16 commits left. Continue: --good {done.sha[8]} --bad {done.sha[12]}" in done.text


def test_an_earlier_failure_of_another_kind_is_told_and_not_taken_for_the_fault(search):
    done = search(broken_from(13, **{f"c{number}": lane(ANOTHER) for number in range(3, 13)}))

    assert (done.code, done.outcome.answer) == (1, None)
    assert f"first seen at {done.sha[13][:8]}, but the pack already fails at {done.sha[3][:8]}" in done.text


def test_a_fault_is_the_same_whatever_addresses_and_times_it_names(search):
    def resolver(number, _):
        return lane(*[error(message=f"<Model at 0x7f{number}ab> took {number}.5 s")] * (number >= 5))

    assert search(resolver).outcome.answer.subject == "5"


def test_a_warning_is_a_fault_under_strict(search):
    warning = error(code="core-monkey-patch", severity="warning")

    assert search(lambda number, _: lane(*[warning] * (number >= 5), strict=True)).outcome.answer.subject == "5"


def test_a_fault_in_the_source_is_passed_over_for_one_that_comfyui_can_cause(search):
    def resolver(number, request):
        return lane(error("syntax", code="default-encoding"), *[GONE] * (number >= 5), levels=request.levels)

    assert search(resolver).outcome.answer.subject == "5"


@pytest.mark.parametrize("needs_the_rest", [False, True])
def test_one_workflow_runs_alone_only_if_it_still_shows_the_fault(search, needs_the_rest):
    def resolver(number, request):
        alone = request.filters.only
        fails = number >= 5 and not (alone and needs_the_rest)
        return lane(*[RAISED] * fails, levels=request.levels, workflows=alone or ("first", "second"))

    done = search(resolver)

    assert done.outcome.answer.subject == "5"
    last = done.asked[-1]
    assert (last.filters.only, "validation" in last.levels) == (((), True) if needs_the_rest else (("second",), False))


def test_packages_that_came_with_the_culprit_are_named(search):
    done = search(lambda number, _: lane(GONE, packages={"av": "16"}) if number >= 5 else lane(packages={"av": "15"}))

    assert "av 15 -> 16" in done.text
