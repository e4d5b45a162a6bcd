"""One --watch on the example pack, through a series of saves. Each is made once the last one's verdict is out."""

import json
import shutil
import signal
import subprocess

import pytest

from tests.e2e.harness import COMMAND, EXAMPLE, Run, docker_run, write

pytestmark = pytest.mark.slow
SWIRL = (EXAMPLE / "example_workflows/swirl.json").read_text()
CODE = (EXAMPLE / "swatches.py").read_text()
SCRIPT = (EXAMPLE / "web/swatches.js").read_text()
ENTRY = (EXAMPLE / "__init__.py").read_text()
CHANGES_THE_PAGE = """
from aiohttp import web
from server import PromptServer

@web.middleware
async def greet(request, handler):
    response = await handler(request)
    if request.path != "/":
        return response
    text = response._path.read_text().replace("<head>", "<head><script>console.log('a changed page')</script>")
    return web.Response(text=text, content_type="text/html")

PromptServer.instance.app.middlewares.append(greet)
"""
SAVES = {
    "bad workflow": {"example_workflows/swirl.json": SWIRL.replace('"teal"', '"no colour"')},
    "another workflow": {"example_workflows/copy 渦.json": SWIRL},
    "mended workflow": {"example_workflows/swirl.json": SWIRL},
    "bad config": {"comfy-test.toml": "[test"},
    "bad script": {"comfy-test.toml": "", "web/swatches.js": SCRIPT.replace("node.color", "node.no.color")},
    "bad Python": {
        "web/swatches.js": SCRIPT,
        "swatches.py": CODE.replace("return ((image * (levels - 1))", "return ((image * (levels - x))"),
        "__init__.py": ENTRY + CHANGES_THE_PAGE,
    },
    "requirements": {"requirements.txt": "", "comfy-test.toml": '[test]\nlevels = ["install"]'},
}


@pytest.fixture(scope="module")
def watched(tmp_path_factory):
    folder = tmp_path_factory.mktemp("watch")
    pack = write(shutil.copytree(EXAMPLE, folder / "мои узлы"), {"comfy-test.toml": ""})
    command = [*COMMAND, "docker", "run", pack, "--watch", "--json", "--logs", pack / "logs"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as watch:

        def next_run():
            said = "".join(iter(lambda: "" if (line := watch.stderr.readline()).startswith("Watching") else line, ""))
            return Run(0, watch.stdout.readline() if "RESULTS" in said else "", said)

        try:
            runs = {"first": next_run()}
            for name, files in SAVES.items():
                write(pack, files)
                runs[name] = next_run()
        finally:
            watch.send_signal(signal.SIGINT)
    return runs | {"exit code": watch.returncode}


def statuses(run):
    return {name: workflow["status"] for name, workflow in run.workflows.items() if workflow["status"] != "skipped"}


def test_the_first_run_is_fresh_and_the_next_say_that_they_are_not(watched):
    first, second = watched["first"], watched["bad workflow"]

    assert (first.results["verdict"], first.results["provenance"]["install_mode"]) == ("passed", "fresh")
    assert second.results["provenance"]["install_mode"] == "watch"
    assert "not a fresh install" in second.terminal.partition("RESULTS")[2]
    assert "not a fresh install" in (second.folder / "index.html").read_text()


def test_a_saved_workflow_runs_alone_in_the_same_server_and_page(watched):
    run = watched["bad workflow"]

    assert (run.results["verdict"], statuses(run)) == ("failed", {"swirl": "fail"})
    assert (run.levels["install"], run.levels["registration"]) == ("skipped", "skipped")
    assert "Opening the frontend" not in run.terminal
    assert [file.name for file in (run.folder / "screenshots").iterdir()] == ["swirl.png"]


def test_a_failure_stays_until_it_is_mended(watched):
    assert statuses(watched["another workflow"]) == {"copy 渦": "pass", "swirl": "fail"}
    assert statuses(watched["mended workflow"]) == {"swirl": "pass"}
    assert watched["mended workflow"].results["verdict"] == "passed"
    assert (watched["mended workflow"].folder / "videos/swirl/driver.mp4").stat().st_size


def test_a_half_written_config_is_told_and_the_watch_goes_on(watched):
    assert "comfy-test.toml" in watched["bad config"].terminal


def test_a_saved_script_gets_a_new_page_on_the_same_server(watched):
    run = watched["bad script"]

    run.finding("js-throws", "error", file="web/swatches.js")
    assert (run.levels["registration"], len(statuses(run))) == ("skipped", 4)


def test_saved_python_gets_a_new_server(watched):
    run = watched["bad Python"]

    run.finding("node-raised", "error", "NameError", file="swatches.py")
    assert {found["code"] for found in run.complaints} == {"node-raised"}
    assert (run.levels["registration"], statuses(run)["gradient"]) == ("passed", "pass")
    assert run.results["provenance"]["install_mode"] == "watch"


def test_the_page_opens_again_if_the_pack_changes_what_is_served(watched):
    assert "[Console-log] a changed page" in (watched["bad Python"].folder / "session.log").read_text()


def test_the_preloaded_page_counts_unless_the_pack_changes_what_is_served(watched, tmp_path):
    pack = write(shutil.copytree(EXAMPLE, tmp_path / "pack"), {"__init__.py": ENTRY + CHANGES_THE_PAGE})

    run = docker_run(pack, tmp_path / "logs", "--levels", "static_capture")

    plain, changed = ((each.folder / "session.log").read_text() for each in (watched["first"], run))
    assert "the page loads again" not in plain
    assert "the page loads again" in changed
    assert "[Console-log] a changed page" in changed


def test_a_rounds_lock_tells_the_images_packages_from_the_packs(watched):
    lock = json.loads((watched["mended workflow"].folder / "lock.json").read_text())

    assert ("webcolors" in lock["packages"], "webcolors" in lock["image_packages"]) == (True, False)


def test_saved_requirements_get_a_new_lane(watched):
    provenance = watched["requirements"].results["provenance"]

    assert (provenance["install_mode"], "webcolors" in provenance["packages"]) == ("fresh", False)


def test_ctrl_c_removes_the_containers(watched):
    for name in ("first", "requirements"):
        label = f"--filter=label=comfy-test.run={watched[name].results['run_id']}"
        assert subprocess.check_output(["docker", "ps", "--all", "--quiet", label]) == b""
    assert watched["exit code"] == 130
