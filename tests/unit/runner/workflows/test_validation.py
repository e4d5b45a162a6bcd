"""What the server holds against a workflow: the pack's fault, or something that the lane lacks?"""

import pytest

from comfy_test.analysis.source import PackSource
from comfy_test.comfyui.client import Answer
from comfy_test.model.workflow import Workflow
from comfy_test.runner.workflows.outcomes import is_about_size
from comfy_test.runner.workflows.validation import judge_answer, judge_missing

WORKFLOW = Workflow(name="w", file="workflows/w.json", graph={"nodes": []})


def judged(node, name, value, choices):
    errors = [{"type": "value_not_in_list", "message": "Value not in list", "extra_info": {"input_name": name}}]
    answer = Answer(400, {"node_errors": {"1": {"class_type": node, "errors": errors}}})
    definitions = {node: {"input": {"required": {name: [choices]}}}}
    objections = judge_answer(WORKFLOW, {"1": {"inputs": {name: value}}}, answer, definitions, own=["Ours"])
    return [found.code for found in objections.faults], objections.needs


@pytest.mark.parametrize(
    ("node", "name", "value", "choices", "need"),
    [
        ("CheckpointLoaderSimple", "ckpt_name", "sd.safetensors", [], "the model sd.safetensors"),
        ("Ours", "weights", "sd.safetensors", ["None"], "the model sd.safetensors"),
        ("VAELoader", "vae_name", "taesd", ["pixel_space"], "the vae taesd"),
        ("KSampler", "scheduler", "bong_tangent", ["normal"], "the scheduler bong_tangent"),
    ],
)
def test_a_choice_that_a_model_or_another_pack_would_add_is_a_need(node, name, value, choices, need):
    assert judged(node, name, value, choices) == ([], [need])


@pytest.mark.parametrize(
    ("node", "name", "value"),
    [("Ours", "preset_name", "gone"), ("ImageScale", "upscale_method", "gone"), ("KSampler", "sampler_name", 8)],
)
def test_any_other_choice_is_the_workflows_fault(node, name, value):
    assert judged(node, name, value, ["soft", "hard"]) == (["workflow-shifted-widgets"], [])


@pytest.mark.parametrize(
    ("mode", "link", "codes"), [(2, 1, []), (0, 1, ["workflow-missing-input"]), (2, None, ["workflow-missing-input"])]
)
def test_an_input_that_a_muted_node_would_feed_is_no_fault(mode, link, codes):
    preview = {"id": 2, "type": "PreviewImage", "inputs": [{"name": "images", "link": link}]}
    workflow = WORKFLOW.model_copy(update={"graph": {"nodes": [{"id": 1, "type": "Ours", "mode": mode}, preview]}})
    errors = [{"type": "required_input_missing", "extra_info": {"input_name": "images"}}]
    answer = Answer(400, {"node_errors": {"2": {"class_type": "PreviewImage", "errors": errors}}})

    objections = judge_answer(workflow, {}, answer, {}, own=["Ours"])

    assert ([found.code for found in objections.faults], bool(objections.needs)) == (codes, not codes)


def test_nodes_of_other_packs_are_one_need(tmp_path):
    objections = judge_missing(WORKFLOW, ["FaceSwap", "Upscaler"], ["Ours"], PackSource(tmp_path, ()))

    assert (objections.faults, objections.needs) == ([], ["another pack (for FaceSwap, Upscaler)"])


@pytest.mark.parametrize(
    ("message", "about_size"),
    [
        ("cannot write empty image", True),
        ("The size of tensor a (512) must match the size of tensor b (1728) at non-singleton dimension 1", True),
        ("The size of tensor a (3) must match the size of tensor b (512) at non-singleton dimension 3", False),
        ("Sizes of tensors must match except in dimension 0. Expected size 4 but got size 3", False),
        ("division by zero", False),
    ],
)
def test_only_a_width_or_height_is_a_stand_ins_fault(message, about_size):
    assert is_about_size(message) == about_size
