import random

import pytest

from comfy_test.host.features.bisect.search import search_state
from tests.unit.host.features.bisect.histories import descendants, history_of, line, numbers, repository, tangle
from tests.unit.host.samples import git


def search(history, bad, skip=(), other=()):
    """The suspects in the end, and the commits tried."""
    verdicts, tried = {}, []
    while commit := (standing := search_state(history.between, verdicts)).to_try:
        assert commit.sha not in verdicts
        tried.append(number := int(commit.subject))
        kinds = {"skip": skip, "other": other, "bad": bad}
        verdicts[commit.sha] = next((kind for kind, commits in kinds.items() if number in commits), "good")
    return numbers(standing.suspects), tried


@pytest.fixture
def straight(tmp_path):
    return history_of(repository(tmp_path, line(64)))


def test_each_commit_of_a_line_is_found_in_the_promised_number_of_steps(straight):
    assert search_state(straight.between, {}).steps_left == 6
    for culprit in range(1, 65):
        suspects, tried = search(straight, range(culprit, 65))

        assert (suspects, len(tried)) == ([culprit], 6)


@pytest.mark.parametrize("seed", range(12))
def test_any_commit_of_a_history_with_merges_is_found(tmp_path, seed):
    parents = tangle(seed)
    history = history_of(repository(tmp_path, parents))

    assert any(len(commit.parents) > 1 for commit in history.between)
    for culprit in range(1, len(parents)):
        assert search(history, descendants(parents, culprit))[0] == [culprit]


@pytest.mark.parametrize("seed", range(12))
def test_the_first_choice_is_as_good_as_gits(tmp_path, seed):
    history = history_of(repository(tmp_path, tangle(seed)))
    rows = [row.split() for row in git(tmp_path, "rev-list", "--bisect-all", "main", "^c0").splitlines()]
    distances = {row[0]: int(row[-1].strip("()").removeprefix("dist=")) for row in rows}

    assert distances[search_state(history.between, {}).to_try.sha] == max(distances.values())


@pytest.mark.parametrize("seed", range(12))
def test_with_skips_the_suspects_are_exactly_those_that_nothing_could_tell_apart(tmp_path, seed):
    chance, parents = random.Random(seed), tangle(seed)
    history, last = history_of(repository(tmp_path, parents)), len(parents) - 1
    for culprit in range(1, last + 1):
        skip, bad = set(chance.sample(range(1, last), chance.randrange(last - 1))), descendants(parents, culprit)
        alike = [each for each in range(1, last + 1) if descendants(parents, each) - skip == bad - skip]

        suspects, _ = search(history, bad, skip)

        assert set(suspects) >= set(alike) >= {culprit}
        assert set(suspects[:-1]) <= skip
        assert suspects[-1] in bad - skip


@pytest.mark.parametrize("seed", range(12))
def test_other_failures_never_lose_the_culprit(tmp_path, seed):
    chance, parents = random.Random(seed), tangle(seed)
    history, last = history_of(repository(tmp_path, parents)), len(parents) - 1
    for culprit in range(1, last + 1):
        skip, other = (set(chance.sample(range(1, last), chance.randrange(10))) for _ in range(2))

        assert culprit in search(history, descendants(parents, culprit), skip, other)[0]


def test_a_stretch_that_does_not_boot_is_stepped_over_and_not_walked(straight):
    suspects, tried = search(straight, range(55, 65), skip=range(22, 43))

    assert suspects == [55]
    assert len(tried) <= 8


def test_skips_just_before_the_first_bad_commit_are_all_suspects(straight):
    assert search(straight, range(31, 65), skip={30, 31, 32})[0] == [30, 31, 32, 33]


@pytest.mark.parametrize("culprit", [5, 50])
def test_another_failure_that_came_and_went_does_not_mislead(straight, culprit):
    assert search(straight, range(culprit, 65), other=range(25, 40))[0] == [culprit]


def test_another_failure_that_lasts_until_the_fault_shows_is_bounded_and_not_walked(straight):
    suspects, tried = search(straight, range(57, 65), other=range(9, 57))

    assert suspects == list(range(9, 58))
    assert len(tried) <= 12
