"""Matches names that differ for one thing: a module and its distribution, or a pack's repository and registry id."""

from __future__ import annotations

import re

DISTRIBUTIONS = {
    "Crypto": "pycryptodome",
    "IPython": "ipython",
    "OpenGL": "PyOpenGL",
    "PIL": "pillow",
    "attr": "attrs",
    "audioop": "audioop-lts",
    "blend_modes": "blend-modes",
    "bs4": "beautifulsoup4",
    "cgi": "legacy-cgi",
    "colour": "colour-science",
    "cpuinfo": "py-cpuinfo",
    "cv2": "opencv-python-headless",
    "dateutil": "python-dateutil",
    "distutils": "setuptools",
    "docx": "python-docx",
    "dotenv": "python-dotenv",
    "ffmpeg": "ffmpeg-python",
    "fitz": "pymupdf",
    "git": "GitPython",
    "google.genai": "google-genai",
    "google.generativeai": "google-generativeai",
    "google.protobuf": "protobuf",
    "hydra": "hydra-core",
    "imghdr": "standard-imghdr",
    "jwt": "PyJWT",
    "llama_cpp": "llama-cpp-python",
    "magic": "python-magic",
    "mpl_toolkits": "matplotlib",
    "open_clip": "open-clip-torch",
    "pkg_resources": "setuptools<81",
    "pynvml": "nvidia-ml-py",
    "pywt": "PyWavelets",
    "serial": "pyserial",
    "skimage": "scikit-image",
    "sklearn": "scikit-learn",
    "websocket": "websocket-client",
    "whisper": "openai-whisper",
    "yaml": "PyYAML",
    "zmq": "pyzmq",
}


def distribution_of(module: str) -> str:
    """Return the name to give to pip in order to get a module, such as `pillow` for `PIL`."""
    parts = module.split(".")
    return DISTRIBUTIONS.get(".".join(parts[:2])) or DISTRIBUTIONS.get(parts[0]) or parts[0].replace("_", "-")


def pack_key(name: str) -> str:
    """Return a key for comparing the names of packs, which is the same for `ComfyUI-Foo_Nodes` and `foo-nodes`."""
    return re.sub(r"comfy(ui)?|[^a-z0-9]", "", name.lower())
