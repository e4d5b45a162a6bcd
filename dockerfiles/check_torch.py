"""Imports the torch triple and runs an operation of each: builds that don't belong together fail here."""

from importlib import import_module

torch, vision, audio = (import_module(name) for name in ("torch", "torchvision", "torchaudio"))

boxes = torch.tensor([[0.0, 0.0, 1.0, 1.0], [0.0, 0.0, 1.0, 1.0]])
assert len(vision.ops.nms(boxes, torch.tensor([0.9, 0.8]), 0.5)) == 1
assert len(audio.functional.resample(torch.ones(16), 16, 8)) == 8
print(f"torch {torch.__version__}, torchvision {vision.__version__} and torchaudio {audio.__version__} work together")
