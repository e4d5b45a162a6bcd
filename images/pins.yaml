# What an image is built from unless a setting says otherwise.
python: "3.13"
pythons: ["3.10", "3.11", "3.12", "3.13"]
base_image: "python:{python}-slim-trixie"
debian_suite: trixie
comfyui_repo: https://github.com/Comfy-Org/ComfyUI

torch: "2.10.0"
# torch: [torchvision, torchaudio]. All three are pinned: a resolver would pair builds that don't load together.
triples:
  "2.8.0": ["0.23.0", "2.8.0"]
  "2.9.0": ["0.24.0", "2.9.0"]
  "2.9.1": ["0.24.1", "2.9.1"]
  "2.10.0": ["0.25.0", "2.10.0"]
  "2.11.0": ["0.26.0", "2.11.0"]
torch_indexes:
  cpu: https://download.pytorch.org/whl/cpu

# Rough sizes in GB, for the notice and the disk check before a build.
sizes:
  base: 0.6
  torch: 1.0
  torch_with_cuda: 7.0
  requirements: 1.5
  lane: 0.1
  sidecar: 1.0
