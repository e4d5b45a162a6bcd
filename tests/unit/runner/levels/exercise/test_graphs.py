"""From a definition to the cases that are tried."""

import traceback

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from comfy_test.runner.diagnosis.failures import is_deliberate
from comfy_test.runner.levels.exercise.cases import usable_choices
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.input_sources import InputSources
from comfy_test.runner.levels.exercise.variations import (
    MOST_CHOICES,
    variations_in_branch,
    variations_of,
    with_small_sizes,
)
from comfy_test.runner.observations import Raised, frames_in


def defined(optional=None, **required):
    info = {"input": {"required": required, "optional": optional}, "output": ["INT"], "python_module": "custom_nodes.a"}
    return definition_of("Node", info)


def varied(definition, seed=0):
    input_sources = InputSources({})
    cases = variations_of(input_sources.first_case(definition), input_sources, seed)
    return [(case.varied, case.values.get(case.varied)) for case in cases if case.varied]


numbers = st.none() | st.integers(-(2**64), 2**64)


@settings(derandomize=True, max_examples=200, deadline=None, database=None)
@given(st.sampled_from(["seed", "width", "x", "level"]), numbers, numbers, st.integers(0, 2**64))
def test_no_value_lies_outside_its_declared_range(name, default, low, span):
    high = None if low is None else low + span
    definition = defined(**{name: ["INT", {"default": default, "min": low, "max": high}]})

    values = [InputSources({}).first_case(definition).values[name], *(value for _, value in varied(definition))]

    assert all(type(value) is int and (low is None or low <= value <= high) for value in values)


@pytest.mark.parametrize(("default", "asks_for_nothing"), [(1024, True), (20, False)])
def test_a_minimum_far_below_the_default_asks_for_nothing(default, asks_for_nothing):
    sources = InputSources({})
    cases = variations_of(sources.first_case(defined(side=["INT", {"default": default, "min": 1}])), sources, 0)

    assert [case.asks_for_nothing for case in cases if case.sort == "low"] == [asks_for_nothing]


def test_an_endless_range_has_no_end_to_try():
    endless = {"default": float("nan"), "min": -float("inf"), "max": float("inf")}

    assert (
        InputSources({}).first_case(defined(seed=["INT", endless])).values,
        varied(defined(seed=["INT", endless])),
    ) == (
        {"seed": 0},
        [],
    )


def test_an_end_that_is_only_more_work_is_not_tried_but_a_seeds_is():
    ends = {"width": 16384, "batch_size": 4096, "seed": 2**64 - 1, "level": 1000, "weight": 2**63}

    tried = varied(defined(**{name: ["INT", {"default": 8, "min": 8, "max": end}] for name, end in ends.items()}))

    assert tried == [("seed", 2**50), ("level", 1000)]


def test_a_few_of_comfyuis_samplers_are_tried_and_each_of_the_packs_own():
    samplers = [f"core {number}" for number in range(30)]
    input_sources = InputSources({"KSampler": defined(sampler_name=[samplers], seed=["INT"])})
    base = input_sources.first_case(defined(sampler=[["first", *samplers, "own"]], other=[samplers[:9]]))

    cases = variations_of(base, input_sources, 0)

    assert sorted(case.values["sampler"][:3] for case in cases if case.varied == "sampler") == ["cor"] * 3 + ["own"]
    assert len([case for case in cases if case.varied == "other"]) == 8


def test_small_sides_stay_in_their_range_and_leave_a_varied_side_alone():
    input_sources, side = InputSources({}), {"default": 1024, "min": 8}
    base = input_sources.first_case(defined(width=["INT", side], height=["INT", side | {"min": 256}]))
    [narrowest] = [case for case in variations_of(base, input_sources, 0) if case.varied == "width"]

    assert with_small_sizes(base).values == {"width": 128, "height": 256}
    assert with_small_sizes(narrowest).values == narrowest.values | {"height": 256}


@pytest.mark.parametrize(("other", "length"), [("width", 9), ("start", 81)])
def test_a_length_is_made_small_only_if_it_is_that_of_a_video(other, length):
    node = defined(length=["INT", {"default": 81}], **{other: ["INT", {"default": 64}]})

    assert with_small_sizes(InputSources({}).first_case(node)).values == {"length": length, other: 64}


def test_a_wait_is_made_short_within_its_range():
    node = defined(
        seconds=["FLOAT", {"default": 5}], delay_ms=["INT", {"default": 900, "min": 10}], cfg=["FLOAT", {"default": 7}]
    )

    assert with_small_sizes(InputSources({}).first_case(node)).values == {"seconds": 0.01, "delay_ms": 10, "cfg": 7}


def test_the_seed_decides_which_of_many_choices_are_tried_and_no_model_is():
    definition = defined(mode=[["first", "large.safetensors", *map(str, range(500))]])

    assert varied(definition) == varied(definition) != varied(definition, seed=1)
    assert len(varied(definition)) <= MOST_CHOICES
    assert varied(defined(mode=[["first", "large.safetensors", "other"]])) == [("mode", "other")]


@pytest.mark.parametrize(
    ("spec", "lacking"),
    [
        (["CONTROL_NET"], "a CONTROL_NET"),
        ([[]], "a file or choice for `a`"),
        ([["x.ckpt"]], "a small mounted model for `a`"),
    ],
)
def test_what_cannot_be_fed_is_named_unless_it_is_optional(spec, lacking):
    assert (InputSources({}).lacking(defined(a=spec)), InputSources({}).lacking(defined(optional={"a": spec}))) == (
        lacking,
        None,
    )


@pytest.mark.parametrize(
    ("hidden", "spare"), [({"id": "UNIQUE_ID"}, ["CLIPTextEncode"] * 2), ({"prompt": "PROMPT"}, [])]
)
def test_spare_nodes_are_not_saved_and_not_shown_to_a_node_that_reads_the_prompt(hidden, spare):
    own = definition_of("Node", {"input": {"required": {"vae": ["VAE"]}, "hidden": hidden}})
    sources = InputSources({"Node": own, "CheckpointLoaderSimple": defined(), "CLIPTextEncode": defined()})

    graph = sources.graph(sources.first_case(own))

    assert [each["class_type"] for each in graph.spare.values()] == spare
    assert [each["class_type"] for each in graph.for_a_plain_comfyui().values()] == ["CheckpointLoaderSimple", "Node"]
    assert len(graph.frontend_extra_data()["extra_pnginfo"]["workflow"]["nodes"]) == 2 + len(spare)


def test_inputs_that_nest_or_grow_go_by_their_dotted_names():
    branch = {"key": "scale", "inputs": {"required": {"by": ["FLOAT", {"default": 2}]}}}
    grows = {"template": {"input": {"required": {"n": ["INT"]}}, "prefix": "n", "min": 1, "max": 9}}
    input_sources = InputSources({})

    case = input_sources.first_case(
        defined(how=["COMFY_DYNAMICCOMBO_V3", {"options": [branch]}], all=["COMFY_AUTOGROW_V3", grows])
    )

    assert input_sources.graph(case).prompt["1"]["inputs"] == {"how": "scale", "how.by": 2.0, "all.n0": 1}


def test_each_option_of_a_dynamic_combo_is_tried_with_its_own_inputs():
    def combo(**branches):
        options = [{"key": key, "inputs": {"required": inputs}} for key, inputs in branches.items()]
        return ["COMFY_DYNAMICCOMBO_V3", {"options": options}]

    nested = combo(near={}, far={"steps": ["INT", {"default": 3}]})
    how = combo(scale={"by": ["FLOAT", {"default": 2}]}, move={"to": nested}, unsupplied={"thing": ["NOBODY_MAKES_IT"]})
    input_sources = InputSources({})
    base = input_sources.first_case(defined(how=how, name=["BOOLEAN", {"default": True}]))

    [moved] = [case for case in variations_of(base, input_sources, 0) if case.varied == "how"]
    [far] = variations_in_branch(moved, input_sources, 0)

    assert moved.values == {"how": "move", "how.to": "near", "name": True}
    assert input_sources.graph(far).prompt["1"]["inputs"] == {
        "how": "move",
        "how.to": "far",
        "how.to.steps": 3,
        "name": True,
    }
    assert far.change == 'with `how` = "move" and with `how.to` = "far"'


@pytest.mark.parametrize(
    ("code", "deliberate"),
    [
        ("raise ValueError(\n'Connect a mask first.')", True),
        ("raise RuntimeError('需要遮罩')", True),
        ("assert not __name__, 'Needs two frames'", True),
        ("assert not __name__", False),
        ("raise KeyError('mode')", False),
        ("raise ValueError(f'No such mode: {misspelt}')", False),
        ("raise 'Connect a mask first.'", False),
        ("int('two words')", False),
        ("import json; json.loads('')", False),
    ],
)
def test_only_a_raise_with_words_for_the_user_is_a_refusal(tmp_path, code, deliberate):
    (file := tmp_path / "nodes.py").write_text(code, "utf-8")
    with pytest.raises(Exception) as caught:
        exec(compile(code, file, "exec"))
    frames = frames_in("".join(traceback.format_tb(caught.tb)))

    assert (
        is_deliberate(Raised(type=caught.typename, message=str(caught.value), frames=frames), str(tmp_path))
        is deliberate
    )


def test_a_widget_that_a_script_makes_is_sent_with_the_frontends_value():
    inputs = {"required": {"dial": ["DIAL"], "state": ["STRING"], "image": ["IMAGE"]}}
    sent = {"dial": "north", "state": "{}", "image": "preview"}

    definition = definition_of("Ours", {"input": inputs}, sent)

    assert definition.sent == {"dial": "north"}
    assert [(one.name, one.options.get("default")) for one in definition.inputs] == [("state", "{}"), ("image", None)]


def test_only_a_small_mounted_model_is_a_usable_choice():
    info = {"input": {"required": {"model": [["large.safetensors", "small.pth", "none"]]}}}

    [one] = definition_of("Loader", info, small_models={"small.pth"}).inputs

    assert usable_choices(one) == ["small.pth", "none"]
