from comfy_test.comfyui.workflows import feeders_of
from comfy_test.runner.levels.shrink.candidates import smaller_forms

IMAGE = {"image": ["IMAGE"]}
DEFINITIONS = {
    "Load": {"output": ["IMAGE"]},
    "EmptyImage": {"output": ["IMAGE"]},
    "Crop": {"input": {"required": IMAGE}, "output": ["IMAGE"]},
    "Fails": {"input": {"required": IMAGE, "optional": {"other": ["IMAGE"]}}, "output": ["IMAGE"]},
    "Save": {"input": {"required": IMAGE}, "output_node": True},
    "PreviewAny": {"output_node": True},
}
PROMPT = {
    "1": {"class_type": "Load", "inputs": {}},
    "2": {"class_type": "Crop", "inputs": {"image": ["1", 0]}},
    "3": {"class_type": "Crop", "inputs": {"image": ["2", 0]}},
    "4": {"class_type": "Fails", "inputs": {"image": ["3", 0], "other": ["2", 0]}},
    "5": {"class_type": "Save", "inputs": {"image": ["4", 0]}},
    "6": {"class_type": "Save", "inputs": {"image": ["1", 0]}},
}


def smallest(still_fails):
    prompt = PROMPT
    while form := next(filter(still_fails, smaller_forms(prompt, "4", DEFINITIONS)), None):
        prompt = form
    return sorted(node["class_type"] for node in prompt.values())


def test_a_node_that_always_fails_is_left_with_a_blank_input():
    assert smallest(lambda _: True) == ["EmptyImage", "Fails", "PreviewAny"]


def test_what_the_failure_needs_stays():
    assert smallest(lambda prompt: "1" in feeders_of(prompt, "4")) == ["Fails", "Load", "PreviewAny"]
