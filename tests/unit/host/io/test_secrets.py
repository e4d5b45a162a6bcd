"""What counts as a secret, and masking it in files. Every secret here is made up."""

import io

import av
import pytest
from PIL import Image, PngImagePlugin

from comfy_test.comfyui.recent_log import import_lines
from comfy_test.host.io.journal import Journal
from comfy_test.host.io.masking import holds_secret, mask_file
from comfy_test.host.request import Request
from comfy_test.model.event import SecretsFound
from comfy_test.model.secrets import secrets_in

SECRET = "made-up-0123456789abcdef"


@pytest.mark.parametrize(
    ("name", "value", "is_secret"),
    [
        ("HF_TOKEN", SECRET, True),
        ("openai_api_key", SECRET, True),
        ("PGPASSWORD", SECRET, True),
        ("DB", "postgres://me:pw@db/x", True),
        ("PLAIN", "sk-0123456789abcdefghijklmn", True),
        ("USE_KEY", "1", False),
        ("MAX_TOKENS", "1000000000", False),
        ("TOKENIZERS_PARALLELISM", "disabled", False),
        ("KEYFRAME_FOLDER", "/some/folder", False),
    ],
)
def test_a_variable_that_looks_secret_is_one(name, value, is_secret):
    request = Request(env={name: value})

    assert (request.secrets, request.env) == (({name: value}, {}) if is_secret else ({}, {name: value}))


def test_a_workflows_secrets_are_found_by_name_and_by_shape():
    inputs = {
        "api_key": SECRET,
        "key": "a dictionary key",
        "max_tokens": "1000000000",
        "token": "",
        "text": "a task-list",
    }
    graph = {"1": {"inputs": inputs}, "nodes": [{"widgets_values": ["Bearer hf_abcdefghij0123456789ABCD", 3]}]}

    assert list(secrets_in(graph)) == [SECRET, "hf_abcdefghij0123456789ABCD"]


@pytest.mark.parametrize("compressed", [False, True])
@pytest.mark.parametrize("text", [f"a {SECRET} b", f"雪 {SECRET} b"])
def test_a_pictures_text_is_masked_and_the_picture_stays_whole(tmp_path, text, compressed):
    file, info, picture = tmp_path / "a.png", PngImagePlugin.PngInfo(), Image.effect_noise((32, 32), 50)
    info.add_text("prompt", text, zip=compressed)
    picture.save(file, pnginfo=info)
    assert holds_secret(file, [SECRET])

    mask_file(file, [SECRET])

    Image.open(file).verify()
    assert Image.open(file).text == {"prompt": text.replace(SECRET, "*" * len(SECRET))}
    assert Image.open(file).tobytes() == picture.tobytes()


def test_a_videos_metadata_is_masked_and_it_still_plays(tmp_path):
    file = tmp_path / "a.mp4"
    with av.open(file, "w") as video:
        video.metadata["comment"] = SECRET
        stream = video.add_stream("libx264")
        video.mux([*stream.encode(av.VideoFrame.from_image(Image.new("RGB", (64, 64)))), *stream.encode(None)])

    mask_file(file, [SECRET, "e"])

    with av.open(file) as video:
        assert (video.metadata["comment"], len(list(video.decode()))) == ("*" * len(SECRET), 1)


def test_a_secret_that_the_lane_finds_is_masked_and_never_stored():
    journal = Journal(stored := io.StringIO())

    journal.emit(SecretsFound(values=(SECRET,)))
    journal.log(f"the key is {SECRET}")

    assert SECRET not in stored.getvalue() and stored.getvalue().count("\n") == 1


def test_of_a_servers_past_only_the_packs_import_is_kept():
    failure = [
        "Traceback (most recent call last):",
        "NameError: name 'typo' is not defined",
        "Cannot import /c/custom_nodes/Pack module for custom nodes: name 'typo' is not defined",
    ]
    times = ["   0.1 seconds: /c/custom_nodes/Other", "   0.0 seconds (IMPORT FAILED): /c/custom_nodes/Pack"]
    prompts = [
        "got prompt",
        "Traceback (most recent call last):",
        'File "/c/custom_nodes/Pack/a.py"',
        "my private text",
    ]

    assert import_lines(["Starting", *failure, *times, *prompts], "Pack") == [*failure, times[1]]
