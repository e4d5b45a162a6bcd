"""The example pack, tested by copies of the tool that are installed outside the checkout."""

import json
import shutil
import subprocess
import sys

import pytest
from PIL import Image

from tests.e2e.harness import EXAMPLE, NO_FILM, ROOT, commit_all, docker_run, git

LEVELS = "syntax install registry registration instantiation static_capture validation execution exercise"
WORKFLOWS = ["gradient", "posterize_api", "swirl"]


def uv(*arguments):
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


def installed(source, folder):
    uv("venv", "--python", sys.executable, folder / "venv")
    uv("pip", "install", "--python", folder / "venv", source)
    return [str(folder / "venv/bin/comfy-test")]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    uv("build", "--wheel", "--out-dir", folder, ROOT)
    pack = shutil.copytree(EXAMPLE, folder / EXAMPLE.name)
    command = installed(next(folder.glob("*.whl")), folder)
    return docker_run(".", folder / "logs", command=command, cwd=pack, env=dict.fromkeys(NO_FILM))


def test_the_example_passes(run):
    assert run.exit_code == 0, run.terminal
    assert run.levels == dict.fromkeys(LEVELS.split(), "passed")
    assert (run.results["success"], run.results["verdict"], run.complaints) == (True, "passed", [])
    assert run.results["summary"] == {"total": 3, "passed": 3, "failed": 0, "skipped": 0}
    assert "linux-cpu: PASS  3 of 3 nodes ran" in run.terminal
    assert f"Output: {run.folder}" in run.terminal


def test_the_output_tree_is_whole(run):
    assert run.folder.parts[-2:] == ("local", "linux-cpu")
    assert run.folder.parts[-3].startswith("Swatches-20")
    expected = ["results.json", "events.jsonl", "install.jsonl", "session.log", "server.log"]
    expected += ["index.html", "junit.xml", "lock.json", "videos/install/driver.mp4"]
    for name in WORKFLOWS:
        expected += [f"logs/{name}{ending}" for ending in (".log", "_resources.csv", "_cpu.csv")]
        expected += [f"screenshots/{name}.png", f"screenshots/{name}_executed.png"]
        expected += [f"videos/{name}/driver.mp4", f"videos/{name}/metadata.json"]
    assert [path for path in expected if not (run.folder / path).stat().st_size] == []
    assert not (run.folder / "crash_dump.log").exists()
    assert json.loads((run.folder / "results.json").read_text()) | {"dir": str(run.folder)} == run.results


def test_provenance_is_what_was_really_there(run):
    provenance = run.results["provenance"]
    image = subprocess.check_output(["docker", "inspect", "--format={{.Id}}", provenance["image"]], text=True)

    assert provenance["image_id"] == image.strip()
    assert [change["name"] for change in provenance["package_changes"]] == ["webcolors"]
    assert f"pytorch version: {provenance['torch_version']}" in (run.folder / "server.log").read_text()
    assert "pip" in provenance["packages"]
    assert "tree-sitter" not in provenance["packages"]  # The runner's own.


def test_the_last_screenshot_shows_the_preview_and_carries_the_workflow(run):
    def holds_navy(name):
        picture = Image.open(run.folder / f"screenshots/{name}.png").convert("RGB")
        return any(r < 12 and g < 12 and 115 < b < 135 for _, (r, g, b) in picture.getcolors(2**24))

    assert (holds_navy("gradient"), holds_navy("gradient_executed")) == (False, True)
    picture = Image.open(run.folder / "screenshots/gradient_executed.png")
    assert picture.size == (1920, 1080)
    assert {node["type"] for node in json.loads(picture.info["workflow"])["nodes"]} == {
        "SwatchesGradient",
        "PreviewImage",
    }


def test_output_images_are_kept(run):
    gradient = Image.open(run.folder / "outputs/gradient/2-1.png")

    assert (gradient.getpixel((0, 0)), gradient.getpixel((255, 0))) == ((0, 0, 128), (255, 215, 0))


def test_the_install_log_has_chapters_and_the_commands_to_type(run):
    head, *rows = map(json.loads, (run.folder / "install.jsonl").read_text().splitlines())
    chapters = [chapter["name"] for chapter in head["chapters"]]

    assert {"INSTALL", "install the nodepack", "install torch (baked into the image)", "EXECUTION"} <= set(chapters)
    assert "$ pip install -r requirements.txt" in [row["m"] for row in rows]


def test_the_report_says_where_the_time_went(run):
    parts = ("Starting the lane", "Installing the pack", "Booting ComfyUI", "Opening the frontend", "Inside nodes")
    section = (run.folder / "index.html").read_text().partition('id="time"')[2].partition("</section>")[0]

    assert [part for part in parts if part not in section] == []


def test_no_container_is_left(run):
    label = f"label=comfy-test.run={run.results['run_id']}"

    assert subprocess.check_output(["docker", "ps", "--all", "--quiet", "--filter", label]) == b""


@pytest.mark.slow
def test_installed_from_a_git_url_on_a_remote_pack_saved_by_notepad(run, tmp_path):
    tool = tmp_path / "tool"
    for name in git(ROOT, "ls-files", "--cached", "--others", "--exclude-standard").splitlines():
        if (ROOT / name).is_file() and not name.startswith("tests/"):
            (tool / name).parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(ROOT / name, tool / name)
    commit_all(tool)
    pack = shutil.copytree(EXAMPLE, tmp_path / "мои узлы" / "色見本 Swatches")
    (pack / "comfy-test.toml").write_text('[test.workflows]\n\ncpu = "all"\n')
    for file in [path for path in pack.rglob("*") if path.is_file() and path.name != "pyproject.toml"]:
        file.write_bytes(b"\xef\xbb\xbf" + file.read_bytes().replace(b"\n", b"\r\n"))
    (pack / "example_workflows/swirl.json").rename(pack / "example_workflows/swirl 渦.json")
    commit = commit_all(pack)

    command = installed(f"git+{tool.as_uri()}", tmp_path)
    again = docker_run(f"file://{pack}", tmp_path / "ログ logs", command=command, cwd=tmp_path)

    assert (again.exit_code, again.levels, again.complaints) == (0, run.levels, [])
    assert again.results["nodes"] == run.results["nodes"]
    assert (again.results["commit_hash"], again.folder.parent.name) == (commit, "main")
    assert (again.folder / "videos/swirl 渦/driver.mp4").is_file()
