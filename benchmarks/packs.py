"""The packs that are timed: the example, laid out so that comfy-test 0.4 finds its workflows too."""

import json
import shutil
from pathlib import Path

from comfy_test.comfyui.model_families import model_families
from comfy_test.runner.workflows.stand_ins.model_control import core_graph

EXAMPLE = Path(__file__).resolve().parents[1] / "examples/ComfyUI-Swatches"
_CONFIG = '[test]\nres = 1080\n\n[test.platforms]\nplatforms = ["linux"]\n\n[test.workflows]\ncpu = "all"\n'
_VIDEO_LATENTS = {
    "wan": "EmptyHunyuanLatentVideo",
    "hunyuan-video": "EmptyHunyuanLatentVideo",
    "ltxv": "EmptyLTXVLatentVideo",
}
_HEAVY = {
    "opencv-python-headless": "cv2",
    "scikit-image": "skimage.filters",
    "scikit-learn": "sklearn.cluster",
    "pandas": "pandas",
    "matplotlib": "matplotlib.figure",
    "onnxruntime": "onnxruntime",
    "numba": "numba",
}


def with_workflows(folder: Path, count: int) -> Path:
    """Each has other values, so that none is another's from a cache."""
    pack = shutil.copytree(EXAMPLE, folder / EXAMPLE.name, ignore=shutil.ignore_patterns("example_workflows"))
    (pack / "comfy-test.toml").write_text(_CONFIG, "utf-8")
    (pack / "workflows").mkdir()
    for number in range(count):
        write_workflow(pack, f"w{number:02}", "gradient" if number % 2 else "swirl", size=256 + 4 * number)
    return pack


def with_a_failing_workflow(folder: Path) -> Path:
    """The second of three workflows raises, so ComfyUI is restarted for the third."""
    pack = with_workflows(folder, 3)
    fails = "lambda self, size, paint=Gradient.paint, **rest: paint(self, size=size + 0 // (size - 260), **rest)"
    append(pack / "swatches.py", f"Gradient.paint = {fails}\n")
    return pack


def with_heavy_requirements(folder: Path) -> Path:
    pack = with_workflows(folder, 3)
    append(pack / "requirements.txt", "".join(f"{name}\n" for name in _HEAVY))
    append(pack / "__init__.py", "".join(f"import {module}\n" for module in _HEAVY.values()))
    return pack


def with_one_long_node(folder: Path, node: str, steps: int) -> Path:
    """`node` is one of busy_node.py."""
    pack = folder / "ComfyUI-Busy"
    (pack / "workflows").mkdir(parents=True)
    shutil.copy(Path(__file__).with_name("busy_node.py"), pack / "__init__.py")
    (pack / "requirements.txt").touch()
    prompt = {"1": {"class_type": node, "inputs": {"steps": steps}}}
    (pack / "workflows/long.json").write_text(json.dumps(prompt), "utf-8")
    return pack


def with_absent_models(folder: Path) -> Path:
    """One workflow for each family of stand-in models, with the steps and the sizes that users give it."""
    pack = with_workflows(folder, 0)
    for family in model_families().families:
        prompt = core_graph(f"{family}_2.safetensors" if family == "wan" else f"{family}.safetensors")
        prompt["3"]["inputs"] |= {"width": 1024, "height": 1024}
        prompt["4"]["inputs"] |= {"steps": 20, "cfg": 5}
        if latent := _VIDEO_LATENTS.get(family):
            prompt["3"] = {"class_type": latent, "inputs": {"width": 832, "height": 480, "length": 81, "batch_size": 1}}
        (pack / f"workflows/{family.replace('-', '_')}.json").write_text(json.dumps(prompt), "utf-8")
    return pack


def write_workflow(pack: Path, name: str, like: str, size: int) -> None:
    graph = json.loads((EXAMPLE / f"example_workflows/{like}.json").read_bytes())
    graph["nodes"][0]["widgets_values"][2] = size
    (pack / f"workflows/{name}.json").write_text(json.dumps(graph), "utf-8")


def append(file: Path, text: str) -> None:
    file.write_text(file.read_text("utf-8") + text, "utf-8")
