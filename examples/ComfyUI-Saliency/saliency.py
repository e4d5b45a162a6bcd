"""Names what is in a picture with ResNet-18, and shows where the network looked."""

import comfy.model_management
import comfy.model_patcher
import comfy.utils
import folder_paths
import torch
from torchvision.models import ResNet18_Weights, resnet18
from torchvision.transforms.functional import normalize, resize

_IMAGENET = ResNet18_Weights.DEFAULT


class Saliency:
    CATEGORY = "saliency"
    FUNCTION = "look"
    RETURN_TYPES = ("IMAGE", "STRING")
    RETURN_NAMES = ("lit", "labels")

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",), "model": (_models(),)}}

    def look(self, image, model):
        network = resnet18().eval()
        network.load_state_dict(comfy.utils.load_torch_file(folder_paths.get_full_path_or_raise("saliency", model)))
        device = comfy.model_management.get_torch_device()
        patcher = comfy.model_patcher.ModelPatcher(network, device, comfy.model_management.unet_offload_device())
        comfy.model_management.load_models_gpu([patcher], force_full_load=True)

        scaling = _IMAGENET.transforms()
        pixels = normalize(resize(image[..., :3].movedim(-1, 1), [224, 224]), scaling.mean, scaling.std)
        features = torch.nn.Sequential(*list(network.children())[:-2])(pixels.to(device))
        best = network.fc(features.mean((2, 3))).argmax(1)

        heat = torch.einsum("bchw,bc->bhw", features, network.fc.weight[best]).relu()
        heat = resize(heat / heat.amax((1, 2), keepdim=True).clamp(min=1e-6), list(image.shape[1:3])).to(image.device)
        labels = [_IMAGENET.meta["categories"][index] for index in best.tolist()]
        return image * (0.2 + 0.8 * heat.clamp(0, 1)[..., None]), ", ".join(labels)


def _models():
    return [name for name in folder_paths.get_filename_list("saliency") if name.endswith(".safetensors")]


folder_paths.add_model_folder_path("saliency", f"{folder_paths.models_dir}/saliency")

NODE_CLASS_MAPPINGS = {"SaliencyResNet": Saliency}
NODE_DISPLAY_NAME_MAPPINGS = {"SaliencyResNet": "Saliency (ResNet-18)"}
