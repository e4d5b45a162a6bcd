"""A pack of two nodes that take long: one keeps every core busy, and the other only the canvas."""

import time
from typing import Any

import torch  # type: ignore[import-not-found]
from comfy.utils import ProgressBar  # type: ignore[import-not-found]


class Convolve:
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    @classmethod
    def INPUT_TYPES(cls) -> dict[str, Any]:
        return {"required": {"steps": ("INT", {"max": 10**6})}}

    def run(self, steps: int) -> tuple[()]:
        progress = ProgressBar(steps)
        for _ in range(steps):
            self.step()
            progress.update(1)
        return ()

    def step(self) -> None:
        """As a sampler's: a chain of convolutions, some tenths of a second in all."""
        latent, weights = torch.ones(1, 128, 64, 64), torch.ones(128, 128, 3, 3) / 1152
        for _ in range(40):
            latent = torch.nn.functional.conv2d(latent, weights, padding=1).tanh()


class Idle(Convolve):
    def step(self) -> None:
        time.sleep(0.2)


NODE_CLASS_MAPPINGS = {"Convolve": Convolve, "Idle": Idle}
