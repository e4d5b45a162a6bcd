import comfy.model_management
import pytest
import torch
import webcolors

GREY = torch.full((1, 4, 4, 3), 0.25)


def test_the_device_is_the_lanes():
    assert comfy.model_management.get_torch_device().type == "cpu"
    assert webcolors.name_to_hex("red") == "#ff0000"


def test_a_node_returns_its_outputs(comfyui):
    (image,) = comfyui.run_node("RelTone", image=GREY, brightness=2.0)
    assert torch.equal(image, GREY * 2)


def test_a_node_raises_its_own_exception(comfyui):
    with pytest.raises(ValueError, match="gamma"):
        comfyui.run_node("RelTone", image=GREY, gamma=0.0)
    with pytest.raises(TypeError, match="no input `gama`"):
        comfyui.run_node("RelTone", image=GREY, gama=1.0)


def test_a_workflow_runs(comfyui):
    ran = comfyui.run_workflow("grown", {"1.width": 16})
    assert ran.outputs["2"][0].shape == (1, 8, 16, 3)
    assert len(ran.shown["3"]["images"]) == 1


def test_a_stand_in_model_encodes(comfyui):
    _, _, vae = comfyui.checkpoint("sd15")
    (latent,) = comfyui.run_node("VAEEncode", pixels=torch.rand(1, 64, 64, 3), vae=vae)
    assert latent["samples"].shape == (1, 4, 8, 8)


def test_an_output_is_checked(comfyui):
    comfyui.run_node("RelSplit", image=GREY)


@pytest.mark.skip(reason="not today")
def test_is_skipped():
    raise AssertionError
