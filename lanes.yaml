# The list of lanes. A lane with an `image` runs under `comfy-test docker run`; the others are listed so that
# configs may name them. `key` and `aliases` are further names that a lane answers to. A user's own file
# extends it: docs/images.md.
schema: 1
lanes:
  - id: linux-cpu
    key: linux
    label: Linux CPU
    platform: linux
    backend: cpu
    image: {torch_build: cpu}
  - id: linux-cpu-slim
    key: linux_slim
    aliases: [slim]
    label: Linux CPU, no libGL
    platform: linux
    backend: cpu
    on_unless_off: false
    image: {torch_build: cpu, remove_packages: [libgl1]}
  - id: linux-cuda
    key: linux_cuda
    aliases: [linux-cu128]
    label: Linux CUDA 12.8
    platform: linux
    backend: cuda
    image: {torch_build: cu128, torch: "2.10.0"}
  - id: linux-cu130
    key: linux_cu130
    label: Linux CUDA 13.0
    platform: linux
    backend: cuda
    on_unless_off: false
    image: {torch_build: cu130, torch: "2.11.0"}
  - {id: windows-cpu, key: windows, label: Windows CPU, platform: windows, backend: cpu}
  - {id: windows-cuda, key: windows_cuda, label: Windows CUDA, platform: windows, backend: cuda}
  - {id: windows-portable-cpu, key: windows_portable, label: Win Portable CPU, platform: windows_portable, backend: cpu}
  - id: windows-portable-cuda
    key: windows_portable_cuda
    label: Win Portable CUDA
    platform: windows_portable
    backend: cuda
  - {id: macos-cpu, key: macos, label: macOS CPU, platform: macos, backend: cpu}
  - id: macos-desktop
    key: macos_desktop
    label: macOS Desktop
    platform: macos_desktop
    backend: cpu
    on_unless_off: false
  - id: windows-desktop
    key: windows_desktop
    label: Windows Desktop
    platform: windows_desktop
    backend: cpu
    on_unless_off: false
  - id: windows-desktop-cuda
    key: windows_desktop_cuda
    label: Windows Desktop CUDA
    platform: windows_desktop_cuda
    backend: cuda
    on_unless_off: false
