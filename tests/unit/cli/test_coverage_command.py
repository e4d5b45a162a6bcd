import io
import json

import pytest
from PIL import Image, PngImagePlugin

from tests.unit.host.samples import api, editor, png, write


def test_a_gap_is_listed_and_fails_only_when_strict(cli, pack):
    done = cli("coverage", pack)
    assert (done.code, done.out) == (0, "unused  Sharpen\n1 of 2 nodes (50%) are used; workflows read: 1\n")
    assert cli("coverage", pack, "-v").out.startswith("used    Blur  workflows/blur.json\n")
    assert cli("coverage", pack, "--strict").code == 1
    assert cli("coverage", write(pack, {"workflows/tests/b.json": api("Sharpen")}), "--strict").code == 0


def test_declared_input_values(cli, pack):
    config = '[test.coverage.inputs]\nSharpen.mode = ["soft", "hard"]'
    write(pack, {"comfy-test.toml": config, "examples/b.json": api("Sharpen", mode="soft")})
    done = cli("coverage", pack, "--strict")
    assert (done.code, done.out.splitlines()[0]) == (1, "unused  Sharpen.mode = hard")


def test_json(cli, pack):
    report = json.loads(cli("coverage", write(pack, {"workflows/bad.json": "{"}), "--json").out)
    assert (report["pack_dir"], report["coverage_pct"]) == (str(pack), 50)
    assert (report["tested"], report["untested"], report["external"]) == (["Blur"], ["Sharpen"], ["Save"])
    assert report["warnings"][0].startswith("workflows/bad.json was not counted: it is not JSON")


def test_workflows_from_another_folder(cli, pack, tmp_path):
    write(tmp_path / "flows", {"v1.json/a.JSON": editor("Sharpen"), "._a.json": b"\0\5", "other.json": "{}"})
    report = json.loads(cli("coverage", pack, "--workflows", "flows", "--json").out)
    assert (report["used"], report["workflow_count"], report["warnings"]) == ({"Sharpen": ["v1.json/a.JSON"]}, 1, [])
    assert cli("coverage", pack, "--workflows", "absent").code == 2


def test_a_pack_with_no_nodes(cli, root):
    done = cli("coverage", write(root, {"__init__.py": ""}))
    assert (done.code, "No node was found" in done.err) == (2, True)
    assert [cli("coverage", root, "--json", *flags).code for flags in ([], ["--strict"])] == [0, 1]


def in_a_webp(text):
    exif, file = Image.Exif(), io.BytesIO()
    exif[0x010F] = f"workflow:{text}"
    Image.new("RGB", (2, 2)).save(file, "WEBP", exif=exif)
    return file.getvalue()


def after_the_pixels(kind, text):
    chunk, plain = io.BytesIO(), png()
    PngImagePlugin.putchunk(chunk, kind, b"workflow\0" + text.encode())
    return plain[:-12] + chunk.getvalue() + plain[-12:]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.webp", in_a_webp(editor("Sharpen"))),
        ("a.png", after_the_pixels(b"tEXt", editor("Sharpen"))),
        ("b.png", after_the_pixels(b"comf", editor("Sharpen"))),
        ("workflows/a.json", editor("Sharpen", values=["HALF"]).replace("HALF", "\\ud83c")),
    ],
    ids=["webp", "late-text", "animated-png", "half-a-character"],
)
def test_a_workflow_that_a_browser_opens_is_read(cli, pack, name, content):
    assert "2 of 2 nodes" in cli("coverage", write(pack, {name: content})).out


def test_a_workflow_in_other_media_gets_a_note(cli, pack):
    files = {"demo.mp4": bytes(10**6) + editor("Sharpen").encode(), "plain.mp4": bytes(9), "damaged.webp": "RIFF"}
    assert "skipped in demo.mp4." in cli("coverage", write(pack, files)).out
