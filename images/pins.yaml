# What an image is built from unless a setting says otherwise.
python: "3.13"
pythons: ["3.10", "3.11", "3.12", "3.13", "3.14"]
base_image: "python:{python}-slim-trixie"
debian_suite: trixie
debian_python: "3.13"
comfyui_repo: https://github.com/Comfy-Org/ComfyUI
portable_releases: https://github.com/Comfy-Org/ComfyUI/releases
windows_base_image: mcr.microsoft.com/windows/server:ltsc2022
windows_python_image: "python:{python}-windowsservercore-ltsc2022"

# torch: [torchvision, torchaudio], oldest first. A resolver would pair older builds that don't load together.
# A newer torch needs no row: it gets the newest torchvision and torchaudio of its index.
triples:
  "2.8.0": ["0.23.0", "2.8.0"]
  "2.9.0": ["0.24.0", "2.9.0"]
  "2.9.1": ["0.24.1", "2.9.1"]
  "2.10.0": ["0.25.0", "2.10.0"]
  "2.11.0": ["0.26.0", "2.11.0"]
  "2.12.0": ["0.27.0", "2.11.0"]
  "2.12.1": ["0.27.1", "2.11.0"]
  "2.13.0": ["0.28.0", "2.11.0"]
  "2.14.0": ["0.29.0", "2.11.0"]
  "2.14.1": ["0.29.2", "2.11.1"]
  "2.15.0": ["0.29.2", "2.11.1"]
  "2.16.0": ["0.29.2", "2.11.1"]
torch_indexes:
  cpu: https://download.pytorch.org/whl/cpu
  cu128: https://download.pytorch.org/whl/cu128
  cu130: https://download.pytorch.org/whl/cu130
  cu132: https://download.pytorch.org/whl/cu132
# PyTorch's index for these builds has no current torchaudio, so that comes from the package index.
builds_without_torchaudio: [cu132]
# A package index has one build of each version for Linux on amd64. These are the first versions of each build.
# A newer torch is expected to be of the last build; its image records the one that it really has.
package_index_builds: {"2.8.0": cu128, "2.11.0": cu130, "2.15.0": cu132}
# The oldest driver and compute capability that any torch of a build runs on. The kernel check has the last word.
cuda_builds:
  cu128: {cuda: "12.8", driver: 525, capability: 7.0}
  cu130: {cuda: "13.0", driver: 580, capability: 7.5}
  cu132: {cuda: "13.2", driver: 580, capability: 7.5}

compiler: [build-essential, python3-dev]
conda_channel: conda-forge
# What torch's own headers include.
cuda_toolkit: [cuda-nvcc, cuda-cudart-dev, cuda-nvrtc-dev, libcublas-dev, libcusparse-dev, libcusolver-dev, libcurand-dev]

# Rough sizes in GB, for the notice and the disk check before a build.
sizes:
  base: 0.6
  python: 0.3
  torch: 1.0
  torch_with_cuda: 7.0
  requirements: 1.5
  lane: 0.1
  toolkit: 3.5
  wine: 1.3
  bundle: 6.0
  sidecar: 1.0
  host: 0.5
