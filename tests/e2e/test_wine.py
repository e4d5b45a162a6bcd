"""The lanes under Wine. Their images take minutes to build."""

import json
from pathlib import Path

import av
import pytest

from comfy_test.executors.docker.engine import engine
from comfy_test.host.output.collect import received
from comfy_test.host.settings.sources import cache_folder
from tests.e2e.harness import EXAMPLE, comfy_test, copy_of, docker_run, wheel, write
from tests.e2e.releases import pack_bundle, releases

pytestmark = pytest.mark.slow
WINE = ("--lane", "windows-wine-cpu")


def with_ways(folder, *ways):
    graphs = {f"workflows/{way}.json": {"1": {"class_type": "OnWindows", "inputs": {"way": way}}} for way in ways}
    return write(copy_of("windows-faults", folder), {name: json.dumps(graph) for name, graph in graphs.items()})


def test_the_example_passes_with_video_and_says_that_it_is_wine(tmp_path):
    run = docker_run(EXAMPLE, tmp_path, *WINE)

    assert (run.exit_code, run.complaints) == (0, []), run.terminal
    assert {workflow["status"] for workflow in run.workflows.values()} == {"pass"}
    assert run.results["platform"] == "windows" and run.results["hardware"]["os"].startswith("Wine ")
    run.finding("under-wine", "note", "not Windows itself")
    assert "not Windows itself" in (run.folder / "index.html").read_text()
    assert "MSC v." in (run.folder / "server.log").read_text()
    with av.open(run.folder / "videos/swirl/driver.mp4") as video:
        assert len(list(video.decode(video=0))) > 1


@pytest.mark.parametrize(("kind", "line"), [("default-encoding", 5), ("posix-only", 1)])
def test_a_fault_of_windows_fails_there_and_passes_on_linux(tmp_path, kind, line):
    pack = copy_of(kind, tmp_path)
    write(pack, {"web/a.js": "", "__init__.py": (pack / "__init__.py").read_text() + 'WEB_DIRECTORY = "web"\n'})

    run = docker_run(pack, tmp_path / "logs", *WINE, "--lane", "linux-cpu", "--levels", "registration")

    assert [lane["verdict"] for lane in run.lanes] == ["failed", "passed"], run.terminal
    run.finding(kind, "error", file="__init__.py", line=line)


def test_each_fault_in_a_node_is_named_by_its_cause(tmp_path):
    causes = {
        "writes_text": ("default-encoding", "cp1252"),
        "cuts_at_slash": ("windows-path", "cuts at `/`"),
        "path_as_pattern": ("windows-path", "re.escape"),
        "colon_in_a_name": ("windows-path", "can't hold"),
        "writes_to_tmp": ("windows-path", "has no /tmp"),
        "sets_an_alarm": ("posix-only", "`alarm`"),
        "removes_an_open_file": ("posix-only", "Close the file first"),
        "hangs_on_windows": ("node-hangs", "in hangs_on_windows()"),
        "crashes_on_windows": ("native-crash", "access violation"),
    }
    nested = {
        "1": {"class_type": "EmptyImage", "inputs": {"width": 8, "height": 8, "batch_size": 1, "color": 0}},
        "2": {"class_type": "SaveImage", "inputs": {"images": ["1", 0], "filename_prefix": "a/b/c"}},
    }
    files = {"Notes.py": "", "notes.py": "", "aux.txt": "", "workflows/nested.json": json.dumps(nested)}
    pack = write(with_ways(tmp_path, *causes, "prints_an_emoji"), files)

    run = docker_run(pack, tmp_path / "logs", *WINE, "--lane", "linux", "--levels", "execution_light", "--timeout", 20)

    assert [lane["verdict"] for lane in run.lanes] == ["failed", "passed"], run.terminal
    for way, (code, words) in causes.items():
        run.finding(code, "error", words, workflow=way, file="__init__.py")
    run.finding("case-mismatch", "error", "Notes.py and notes.py")
    run.finding("windows-path", "error", "git clone", file="aux.txt")
    assert run.workflows["prints_an_emoji"]["status"] == "pass"
    assert [output["node"] for output in run.workflows["nested"]["outputs"]] == ["SaveImage"]
    assert "done 🎨" in (run.folder / "server.log").read_text()


def test_generated_graphs_find_nothing_in_a_sound_pack(tmp_path):
    run = docker_run(copy_of("sound-under-exercise", tmp_path), tmp_path / "logs", *WINE, "--levels", "exercise")

    assert (run.exit_code, run.levels["exercise"], run.complaints) == (0, "passed", []), run.terminal


def test_what_only_wine_lacks_is_broken_and_not_the_packs_fault(tmp_path):
    pack = with_ways(tmp_path, "asks_for_what_wine_lacks")

    run = docker_run(pack, tmp_path / "logs", *WINE, "--levels", "execution_light")

    assert (run.exit_code, run.complaints) == (3, []), run.terminal
    assert "Wine lacks directml.dll" in run.results["reason"]


@pytest.mark.parametrize(("name", "words"), [("triton", "none for Windows"), ("uvloop", "does not support Windows")])
def test_a_requirement_with_no_windows_wheel(tmp_path, name, words):
    pack = write(tmp_path / "pack", {"__init__.py": "", "requirements.txt": f"six\n{name}\n"})

    run = docker_run(pack, tmp_path / "logs", *WINE, "--levels", "install")

    run.finding("no-windows-wheel", "error", name, words, file="requirements.txt", line=2)


@pytest.fixture(scope="session")
def bundle(tmp_path_factory):
    """Kept between sessions: it takes minutes to make, and so does the image that holds it."""
    built = comfy_test("docker", "build", *WINE, "--no-browser")
    assert built.exit_code == 0, built.terminal
    image, scratch = built.stdout.strip(), tmp_path_factory.mktemp("bundle")
    archive = cache_folder() / f"test-bundle-{image.rpartition(':')[2]}.7z"
    if not archive.exists():
        script = Path(__file__).with_name("lay_out_bundle.py").read_text()
        with engine() as client:
            container = client.containers.run(image, ["/opt/comfy-test/venv/bin/python", "-c", script], detach=True)
            try:
                assert container.wait()["StatusCode"] == 0, container.logs()
                with received(container.get_archive("/outbox/ComfyUI_windows_portable")[0]) as files:
                    files.extractall(scratch, filter="data")
            finally:
                container.remove(force=True)
        pack_bundle(scratch / "ComfyUI_windows_portable", archive.with_suffix(".part")).rename(archive)
    return archive


def test_the_portable_method_on_a_bundle_of_the_real_layout(tmp_path, bundle):
    pack = with_ways(tmp_path, "prints_an_emoji")
    checks = [
        "import os, sys, tiny",
        "assert sys.flags.isolated and os.getcwd().endswith('ComfyUI_windows_portable'), os.getcwd()",
        "assert r'python_embeded\\Lib\\site-packages' in tiny.__file__, tiny.__file__",
    ]
    files = {
        "__init__.py": "\n".join([(pack / "__init__.py").read_text(), *checks]),
        "requirements.txt": "tiny\n",
        "install.py": "import sibling\n",
        "sibling.py": "",
        "comfy-test.toml": '[test.windows_portable]\ncomfyui_portable_version = "0.3.75"\n',
    }
    wheel(tmp_path / "wheels", "tiny", "1.0", {"tiny.py": ""})
    with releases({"v0.3.75": bundle, "v9.9.9": None}) as (url, _):
        env = {"COMFY_TEST_PORTABLE_RELEASES": url, "COMFY_LOCAL_WHEELS": tmp_path / "wheels"}
        env["COMFY_TEST_CACHE_DIR"] = tmp_path / "cache"
        run = docker_run(
            write(pack, files), tmp_path / "logs", "--lane", "wine-portable", "--levels", "execution", env=env
        )

    assert run.complaints == [run.finding("install-script-failed", "error", "off sys.path", line=1)], run.terminal
    assert run.workflows["prints_an_emoji"]["status"] == "pass"
    assert run.results["platform"] == "windows_portable"
    assert "/download/v0.3.75/" in run.results["provenance"]["comfyui_source"]
