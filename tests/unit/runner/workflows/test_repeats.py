"""What several runs of one workflow say: who varies, and what grows."""

import functools
import sys
from types import ModuleType, SimpleNamespace

import pytest

from comfy_test.model.options import LARGEST_SEED
from comfy_test.runner.observations import Grown, NodeTraced
from comfy_test.runner.probe.channel import Channel
from comfy_test.runner.probe.digests import Digest
from comfy_test.runner.probe.retained_memory import RetainedMemory
from comfy_test.runner.verdict.policy import ruling_on
from comfy_test.runner.workflows.repeats.determinism import judge_variation
from comfy_test.runner.workflows.repeats.leaks import Reading, judge_growth
from comfy_test.runner.workflows.repeats.runs import seed_of_run

MIB = 2**20


def varied(*nodes):
    """Each node is its type and its fields, where a list holds a value for each of three runs."""
    runs = [{}, {}, {}]
    for node_id, (kind, fields) in enumerate(nodes, 1):
        for number, run in enumerate(runs):
            now = {name: value[number] if isinstance(value, list) else value for name, value in fields.items()}
            steady = {"inputs": "i", "widgets": "w", "outputs": "o"}
            run[str(node_id)] = NodeTraced(node_id=str(node_id), node=kind, **steady | now)
    return [(ruling_on(found), found.code, found.node) for found in judge_variation(runs, ["A", "B"], lambda _: {})]


ABC = ["a", "b", "c"]
BLAMES_A = [("warning", "non-deterministic", "A")]


def test_the_first_node_to_differ_is_blamed_and_not_those_after_it():
    assert varied(("B", {}), ("A", {"outputs": ABC}), ("B", {"inputs": ABC, "outputs": ABC})) == BLAMES_A
    assert varied(("A", {"outputs": ["a", "a", "c"]})) == BLAMES_A
    assert varied(("A", {"inputs": ["a", "b", "b"], "outputs": ABC})) == BLAMES_A
    assert varied(("A", {}), ("B", {})) == []


@pytest.mark.parametrize("says_so", [{"always_changed": True}, {"is_changed": ABC}])
def test_only_a_node_with_no_seed_may_vary_on_purpose(says_so):
    assert varied(("A", {"outputs": ABC, **says_so})) == []
    assert varied(("A", {"outputs": ABC, "seed": "seed", **says_so})) == BLAMES_A


def test_anothers_node_is_a_note():
    assert varied(("Core", {"outputs": ABC})) == [("note", "non-deterministic", "Core")]


def test_what_cant_be_compared_leads_back_to_its_maker():
    sampler = ("Core", {"outputs": ABC, "unseen_from": ("1",)})

    assert varied(("A", {}), sampler) == BLAMES_A
    assert varied(("A", {"always_changed": True}), sampler) == []
    assert varied(("A", {"outputs": ABC}), ("B", sampler[1])) == BLAMES_A
    assert varied(("A", {"inputs": ABC}), sampler) == []


def test_values_that_a_script_advances_are_pointed_out():
    assert varied(("A", {"widgets": ABC, "inputs": ABC, "outputs": ABC})) == [("note", "repeat-inconclusive", None)]


@pytest.mark.parametrize("seed", [0, 7, LARGEST_SEED])
def test_each_run_has_its_own_seed_and_the_first_has_the_jobs(seed):
    seeds = [seed_of_run(seed, number) for number in range(1, 101)]

    assert (seeds[0], len(set(seeds))) == (seed, 100)
    assert 0 <= min(seeds) <= max(seeds) <= LARGEST_SEED


def grown(sizes, nodes=("A",), held=0, file="pack/nodes.py"):
    def holders(number):
        return (
            Grown(
                file=file, name="KEPT", size=int(held * MIB * (number + 1)), was=int(held * MIB * number), grown_by="B"
            ),
        )

    readings = [Reading(size * MIB, holders(n) if held and n else ()) for n, size in enumerate(sizes)]
    findings = judge_growth(readings, nodes, lambda path: path[5:] if path.startswith("pack/") else None)
    return [(ruling_on(found), found.node, found.message.split(" keeps ")[1].split(" more")[0]) for found in findings]


@pytest.mark.parametrize(
    "sizes",
    [[500, 900], [500, 900, 900], [500, 600, 700, 700, 700], [500, 530, 495, 520, 505, 540], [500, 501, 503, 504]],
    ids=["too few", "fills late", "fills slowly", "noise", "creep"],
)
def test_what_is_no_leak(sizes):
    assert grown(sizes) == []


def test_growth_is_measured_after_the_warm_up():
    assert grown([500, 510, 520]) == grown([100, 900, 905, 915, 925]) == [("warning", "A", "10.0 MiB")]
    assert grown([500, 510, 520], nodes=("A", "B")) == [("warning", None, "10.0 MiB")]


def test_a_variable_that_grows_names_its_node_even_if_it_is_small():
    assert grown([500, 510, 520], held=10) == [("warning", "B", "10.0 MiB")]
    assert grown([500, 500, 501], held=0.5) == [("warning", "B", "0.5 MiB")]
    assert grown([500, 600, 700], held=0.5) == [("warning", "B", "0.5 MiB"), ("warning", "A", "100.0 MiB")]


def test_anothers_leak_is_a_note():
    assert grown([500, 510, 520], nodes=()) == [("note", None, "10.0 MiB")]
    assert grown([500, 510, 520], held=10, file="peer/nodes.py") == [("note", None, "10.0 MiB")]


@pytest.fixture
def no_tensors(monkeypatch):
    """The host has neither library. tests/e2e covers tensors."""
    absent = type("Absent", (), {})
    network = SimpleNamespace(Module=absent, Parameter=absent)
    monkeypatch.setitem(sys.modules, "torch", SimpleNamespace(Tensor=absent, nn=network))
    monkeypatch.setitem(sys.modules, "numpy", SimpleNamespace(ndarray=absent, generic=absent))


def test_a_digest_follows_content_and_not_identity(no_tensors, tmp_path):
    (tmp_path / "output").mkdir()
    for name in ("a_00001_.png", "a_00002_.png"):
        (tmp_path / "output" / name).touch()
    loop = []
    loop += [loop, loop, loop]

    def same(one, other):
        return str(Digest(str(tmp_path), one)) == str(Digest(str(tmp_path), other))

    assert same({"a": [1.5, None], "b": object()}, {"b": object(), "a": [1.5, None]})
    assert same("Saved a_00001_.png.", f"Saved {tmp_path}/output/a_00002_.png.")
    assert same(float("nan"), float("nan"))
    assert not any([same("a cat.", "a dog."), same([[1], 2], [[1, 2]]), same(0.1, 0.2), same(10**5000, 10**5001)])
    assert [Digest("", value).whole for value in ([1, "a"], [object()], loop)] == [True, False, False]


def test_holdings_are_found_in_globals_classes_objects_and_caches(no_tensors, tmp_path, monkeypatch):
    module = ModuleType("a_pack")
    module.__file__ = str(tmp_path / "custom_nodes/a_pack/__init__.py")
    monkeypatch.setitem(sys.modules, "a_pack", module)
    module.Node = type("Node", (), {"__module__": "a_pack", "kept": {1: bytes(1000)}})
    module.LIST, module.ONE = [bytes(2000)], module.Node()
    module.ONE.data = bytes(3000)
    module.load = functools.cache(bytes)
    module.load(40_000)
    module.SERVER = SimpleNamespace(history=bytes(5000))

    held = {
        name: size // 1000 for (_, name), size in RetainedMemory(Channel(tmp_path, tmp_path / "records")).all().items()
    }

    assert {name: size for name, size in held.items() if size} == {"Node.kept": 1, "LIST": 2, "ONE": 3, "load": 40}
