# The list of lanes. One with an `image` runs under `comfy-test docker run`. `ways` are the commands that run it, each
# with how far that is known to work: docs/lanes.md. `key` and `aliases` are further names that a lane answers to.
# A user's own file extends it: docs/lanes.md.
schema: 1
lanes:
  - id: linux-cpu
    key: linux
    label: Linux CPU
    platform: linux
    backend: cpu
    image: {torch_build: cpu}
    ways:
      - {command: docker run, evidence: run for real}
      - {command: k8s run, evidence: run for real}
      - {command: run, evidence: run for real, detail: also attached}
  - id: linux-cpu-slim
    key: linux_slim
    aliases: [slim]
    label: Linux CPU, no libGL
    platform: linux
    backend: cpu
    on_unless_off: false
    image: {torch_build: cpu, remove_packages: [libgl1]}
    ways:
      - {command: docker run, evidence: run for real}
  - id: linux-simulated-gpu
    key: linux_simulated_gpu
    aliases: [simulated]
    label: Linux, simulated GPU
    platform: linux
    backend: cpu
    simulated_gpu: true
    on_unless_off: false
    image: {torch_build: cpu}
    ways:
      - {command: docker run, evidence: run for real}
      - {command: k8s run, evidence: never run}
  - id: linux-cuda
    key: linux_cuda
    label: Linux CUDA
    platform: linux
    backend: cuda
    image: {torch_build: cu130}  # The build that ComfyUI's README tells its users to install.
    ways:
      - {command: docker run, evidence: run under a stand-in, detail: for the GPU}
      - {command: run, evidence: run for real, detail: on an H100 with its packages installed beforehand}
  - id: linux-cu128
    key: linux_cu128
    label: Linux CUDA 12.8
    platform: linux
    backend: cuda
    on_unless_off: false
    image: {torch_build: cu128}
    ways: &with-a-gpu
      - {command: docker run, evidence: run under a stand-in, detail: for the GPU}
      - {command: run, evidence: never run}
  - id: linux-cu130
    key: linux_cu130
    label: Linux CUDA 13.0
    platform: linux
    backend: cuda
    on_unless_off: false
    image: {torch_build: cu130}
    ways: *with-a-gpu
  - id: linux-cu132
    key: linux_cu132
    label: Linux CUDA 13.2
    platform: linux
    backend: cuda
    on_unless_off: false
    image: {torch_build: cu132}
    ways: *with-a-gpu
  - id: windows-cpu
    key: windows
    label: Windows CPU
    platform: windows
    backend: cpu
    image: {torch_build: cpu, system: windows}
    ways: &on-windows
      - {command: docker run, evidence: never run, detail: on a Windows engine}
      - {command: run, evidence: never run, detail: on Windows}
  - id: windows-cuda
    key: windows_cuda
    label: Windows CUDA
    platform: windows
    backend: cuda
    image: {torch_build: cu130, system: windows}
    ways: *on-windows
  - id: windows-portable-cpu
    key: windows_portable
    label: Win Portable CPU
    platform: windows_portable
    backend: cpu
    image: {torch_build: cpu, system: windows, portable: true}
    ways: *on-windows
  - id: windows-portable-cuda
    key: windows_portable_cuda
    label: Win Portable CUDA
    platform: windows_portable
    backend: cuda
    image: {torch_build: cu130, system: windows, portable: true}
    ways: *on-windows
  - id: windows-wine-cpu
    key: windows_wine
    aliases: [wine]
    label: Windows CPU (Wine)
    platform: windows
    backend: cpu
    on_unless_off: false
    image: {torch_build: cpu, system: wine}
    ways:
      - {command: docker run, evidence: run for real}
  - id: windows-wine-portable-cpu
    key: windows_wine_portable
    aliases: [wine-portable]
    label: Win Portable CPU (Wine)
    platform: windows_portable
    backend: cpu
    on_unless_off: false
    image: {torch_build: cpu, system: wine, portable: true}
    ways:
      - {command: docker run, evidence: run under a stand-in, detail: for the bundle}
  - id: macos-cpu
    key: macos
    label: macOS CPU
    platform: macos
    backend: cpu
    ways:
      - {command: run, evidence: never run, detail: on macOS}
  - id: macos-desktop
    key: macos_desktop
    label: macOS Desktop
    platform: macos_desktop
    backend: cpu
    on_unless_off: false
    ways: &in-the-app
      - {command: run, evidence: run under a stand-in, detail: "for the app, on Linux"}
  - id: windows-desktop
    key: windows_desktop
    label: Windows Desktop
    platform: windows_desktop
    backend: cpu
    on_unless_off: false
    ways: *in-the-app
  - id: windows-desktop-cuda
    key: windows_desktop_cuda
    label: Windows Desktop CUDA
    platform: windows_desktop_cuda
    backend: cuda
    on_unless_off: false
    ways:
      - {command: run, evidence: never run, detail: on Windows}
