"""Models in a real lane: the user's folders, and a real download from Hugging Face."""

import hashlib
import json

import pytest

from tests.e2e.harness import ROOT, docker_run, write

pytestmark = pytest.mark.slow

SALIENCY = ROOT / "examples/ComfyUI-Saliency"
PACK = """
import os
import folder_paths
import safetensors

class Uses:
    RETURN_TYPES, FUNCTION, CATEGORY, OUTPUT_NODE = (), "run", "tests", True

    @classmethod
    def INPUT_TYPES(cls):
        return {"required": {kind: (folder_paths.get_filename_list(kind),) for kind in ("vae", "loras")}}

    def run(self, vae, loras):
        safetensors.safe_open(folder_paths.get_full_path("vae", vae), "np")
        path = folder_paths.get_full_path("loras", loras)
        said = [open(path).read()]
        try:
            open(path, "a")
        except OSError:
            said.append("read-only")
        with open(os.path.join(os.path.dirname(path), "own.pt"), "w") as download:
            download.write("own")
        return {"ui": {"text": [" ".join(said)]}}

NODE_CLASS_MAPPINGS = {"Uses": Uses}
"""
EMPTY_SAFETENSORS = (8).to_bytes(8, "little") + b"{}      "


def files_in(run):
    folders = json.loads((run.folder / "models.json").read_text())["folders"]
    return {f"{name}/{file['path']}": file for name, folder in folders.items() for file in folder["files"]}


def test_the_example_runs_resnet18_through_the_cache_and_the_second_run_downloads_nothing(tmp_path):
    env, flags = {"COMFY_TEST_MODEL_CACHE": tmp_path / "cache"}, ["--levels", "execution_light", "--download-models"]

    first = docker_run(SALIENCY, tmp_path, *flags, env=env)
    second = docker_run(SALIENCY, tmp_path, *flags, env=env | {"HF_ENDPOINT": "http://127.0.0.1:1"})

    for run in (first, second):
        assert (run.exit_code, run.results["nodes"]["ran"], run.complaints) == (0, ["SaliencyResNet"], []), run.terminal
    assert ["Downloading" in run.terminal for run in (first, second)] == [True, False]
    [model] = files_in(second).values()
    assert (model["size_bytes"], model["origin"]) == (46_807_446, "cache")
    assert json.loads((second.folder / "lock.json").read_text())["models"] == {
        "saliency/resnet18.safetensors": model["sha256"]
    }


def test_the_users_folders_are_read_only_and_only_what_was_opened_is_listed(tmp_path):
    graph = {"1": {"class_type": "Uses", "inputs": {"vae": "linked/тихий один.safetensors", "loras": "a.pt"}}}
    pack = write(tmp_path / "pack", {"__init__.py": PACK, "workflows/uses.json": json.dumps(graph)})
    home = write(
        tmp_path / "my ComfyUI",
        {
            "models/vae/unused.pt": "unused",
            "other disk/тихий один.safetensors": EMPTY_SAFETENSORS,
            "webui/Lora/a.pt": "a lora",
            "extra_model_paths.yaml": "\ufeffa111:\r\n  base_path: webui\r\n  loras: Lora\r\n",
        },
    )
    (home / "models/vae/linked").symlink_to(home / "other disk")

    run = docker_run(pack, tmp_path / "logs", "--levels", "execution_light", "--models", home / "models")

    assert run.exit_code == 0, run.terminal
    assert run.workflows["uses"]["outputs"][0]["text"] == "a lora read-only"
    files = files_in(run)
    assert {path: file["origin"] for path, file in files.items()} == {
        "vae/linked/тихий один.safetensors": "mounted",
        "loras/a.pt": "mounted",
        "loras/own.pt": "run",
    }
    assert files["loras/a.pt"]["sha256"] == hashlib.sha256(b"a lora").hexdigest()
    assert [file.name for file in (home / "webui/Lora").iterdir()] == ["a.pt"]


def test_the_models_that_a_pack_ships_need_no_flag(tmp_path):
    graph = {"1": {"class_type": "Uses", "inputs": {"vae": "tiny.safetensors", "loras": "a.pt"}}}
    config = '[test.models]\n"vae/tiny.safetensors" = { path = "tests/vae.bin" }\n"loras/a.pt" = { path = "tests/a" }\n'
    files = {"__init__.py": PACK, "workflows/uses.json": json.dumps(graph), "comfy-test.toml": config}
    pack = write(tmp_path / "Ships", files | {"requirements.txt": "", "tests/a": "shipped"})
    (pack / "tests/vae.bin").write_bytes(EMPTY_SAFETENSORS)

    run = docker_run(pack, tmp_path, "--levels", "execution_light")

    assert (run.exit_code, run.workflows["uses"]["status"]) == (0, "pass"), run.terminal
    assert files_in(run)["loras/a.pt"]["sha256"] == hashlib.sha256(b"shipped").hexdigest()
