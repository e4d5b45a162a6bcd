"""Nodes that all pass on a CPU, but for `FailsAnywhere`. Each with `Sound` in its name also passes on a GPU."""

import comfy.model_management as management
import torch

HISTORY, LATEST = [], {}


class OnAPicture:
    RETURN_TYPES = ("IMAGE",)
    FUNCTION = "run"
    CATEGORY = "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"image": ("IMAGE",)}}

    def run(self, image):
        return (self.work(image.to(management.get_torch_device())).to(management.intermediate_device()),)


class AddsCpuNoise(OnAPicture):
    def work(self, image):
        return image + torch.rand(image.shape) / 100


class DrawsWithCpuGenerator(OnAPicture):
    def work(self, image):
        return torch.rand(image.shape, device=image.device, generator=torch.Generator().manual_seed(1))


class KeepsEveryPicture(OnAPicture):
    def work(self, image):
        HISTORY.append(image / 2)
        return image


class UsesAStream(OnAPicture):
    def work(self, image):
        if image.is_cuda:
            torch.cuda.Stream().synchronize()
        return image


class FailsAnywhere(OnAPicture):
    def work(self, image):
        return image.view(7, 11, 13)


class SoundNoise(OnAPicture):
    def work(self, image):
        LATEST["picture"] = image / 2
        return image * torch.tensor(0.5) + torch.rand(image.shape).to(image.device) / 100


class LeavesItsOutput(OnAPicture):
    def run(self, image):
        return (1 - image.to(management.get_torch_device()),)


class ReadsWithNumpy(OnAPicture):
    def run(self, image):
        return (torch.from_numpy(1 - image.numpy()),)


class SoundNumpy(OnAPicture):
    def run(self, image):
        return (torch.from_numpy(1 - image.float().cpu().numpy()),)


class MixesAttention:
    RETURN_TYPES = ("MODEL",)
    FUNCTION = "run"
    CATEGORY = "tests"

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {"model": ("MODEL",)}}

    def run(self, model):
        model = model.clone()
        model.set_model_attn1_output_patch(self.mix)
        return (model,)

    def mix(self, attended, _options):
        return attended @ torch.eye(attended.shape[-1], device=attended.device)


class SoundAttention(MixesAttention):
    def mix(self, attended, _options):
        return attended @ torch.eye(attended.shape[-1]).to(attended)


NODE_CLASS_MAPPINGS = {cls.__name__: cls for cls in (*OnAPicture.__subclasses__(), MixesAttention, SoundAttention)}
