"""Each kind of SOURCE, and what is none."""

import json
import shutil
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.features.replay.stored import open_stored
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import closed_port


def opened(source, lane=None):
    with open_stored(str(source), Sources(), lane) as stored:
        return stored.lock.lane, stored.results().verdict


@pytest.fixture
def site(lane):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=lane.parents[1])) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()


@pytest.mark.parametrize("path", [".", "..", "../..", "../../..", "lock.json", "results.json"])
def test_a_folder_or_a_file(lane, path):
    assert opened(lane / path) == ("linux-cpu", "passed")


@pytest.mark.parametrize("depth", [0, 2])
def test_a_zip(lane, tmp_path, depth):
    archive = shutil.make_archive(tmp_path / "results", "zip", [lane, *lane.parents][depth])

    assert opened(archive) == ("linux-cpu", "passed")


@pytest.mark.parametrize(
    "path",
    [
        "/main/linux-cpu",
        "/main/linux-cpu/index.html#gradient",
        "/main/linux-cpu/#/replay/12",
        "/main/linux-cpu/lock.json",
        "/#main/linux-cpu/gradient",
        "/run.zip",
    ],
)
def test_a_published_address(lane, site, path):
    shutil.make_archive(lane.parents[1] / "run", "zip", lane)

    assert opened(site + path) == ("linux-cpu", "passed")


def test_a_wrong_address_is_misuse_and_an_unreachable_one_is_broken(site):
    with pytest.raises(ConfigError, match="There is nothing at"):
        opened(f"{site}/dev/linux-cpu")
    with pytest.raises(BrokenError, match="can't be fetched") as refusal:
        opened(f"http://ann:hunter2@127.0.0.1:{closed_port()}/main/linux-cpu")
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_lock_saved_by_notepad(lane, encoding):
    text = json.dumps(json.loads((lane / "lock.json").read_text()), indent=2)
    (lane / "lock.json").write_text(text, encoding, newline="\r\n")

    assert opened(lane) == ("linux-cpu", "passed")


def test_of_several_lanes_one_must_be_chosen(lane):
    other = shutil.copytree(lane, lane.with_name("linux-cpu+manager"))
    (other / "lock.json").write_text((lane / "lock.json").read_text().replace('"linux-cpu"', f'"{other.name}"', 1))

    assert opened(lane.parent, other.name)[0] == other.name
    with pytest.raises(ConfigError, match="several lanes"):
        opened(lane.parent)
    with pytest.raises(ConfigError, match="Did you mean 'linux-cpu'"):
        opened(lane.parent, "linux-cpo")


@pytest.mark.parametrize(
    ("change", "says"),
    [
        (lambda text: text[:100], "is not JSON"),
        (lambda text: "[]", "has no `schema`"),
        (lambda text: text.replace('"name":"ComfyUI-Swatches"', '"name":"../up"'), "damaged at `pack.name`"),
        (lambda text: text, "Give the pack's folder with --pack"),
        (
            lambda text: text.replace('"origin":null,"commit":null', f'"origin":"file:///srv/a","commit":"{"a" * 40}"'),
            "Give the pack's folder with --pack",
        ),
    ],
)
def test_what_cannot_be_run_again_gets_a_reason(cli, lane, change, says):
    (lane / "lock.json").write_text(change((lane / "lock.json").read_text()))

    done = cli("rerun", lane)

    assert (done.code, says in done.err) == (2, True), done.err


def test_a_run_of_the_older_tool_has_no_lock(cli, lane):
    (lane / "lock.json").unlink()

    assert "Runs of comfy-test 0.4 have none" in cli("rerun", lane).err
