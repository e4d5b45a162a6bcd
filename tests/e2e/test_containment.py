"""What a pack can see, leave and hand back, and the limits that it meets. Each run stops after the install."""

import json

import pytest

from tests.e2e.harness import copy_of, docker_run, wheel, write
from tests.e2e.local_sources import index
from tests.e2e.test_caches import caches_removed_afterwards

TOKEN = "tok_0123456789abcdefghijklmnopqrstuvwxyz"


@pytest.fixture(scope="module")
def nosy(tmp_path_factory):
    """The second of two runs."""
    folder = write(tmp_path_factory.mktemp("nosy"), {"private.txt": "the host's"})
    flags = ("--levels", "install", "--secret", "GIVEN", "--env", f"HOST_FILE={folder}/private.txt")
    pack, env = copy_of("nosy", folder), {"GIVEN": TOKEN, "GITHUB_TOKEN": "kept", "OF_THE_HOST": "kept"}
    with caches_removed_afterwards(folder):
        return [docker_run(pack, folder / "logs", *flags, env=env) for _ in range(2)][-1]


def test_a_pack_sees_nothing_of_the_host_or_of_an_earlier_run(nosy):
    seen = json.loads((nosy.folder / "seen.json").read_bytes())
    own = ("/proc", "/sys", "/dev", "/etc/host", "/etc/resolv.conf", "/usr/sbin/docker-init", "/sbin/docker-init")

    assert (seen["user"], seen["rights"]) == (1000, {"CapBnd": "0" * 16, "NoNewPrivs": "1"})
    assert {"GIVEN", "GITHUB_TOKEN", "OF_THE_HOST", "DOCKER_HOST"} & {*seen["variables"]} == {"GIVEN"}
    assert [place for place in seen["mounts"] if not place.startswith(own)] == ["/", "/inbox/cache"]
    assert (seen["host_file"], seen["writable"], seen["left"]) == (False, [], [])


def test_what_it_prints_and_hands_back_changes_no_verdict(nosy):
    assert (nosy.exit_code, json.loads((nosy.folder / "results.json").read_bytes())["verdict"]) == (1, "failed")
    nosy.finding("files-left-out", "note", "'link'", "'up'", "'pipe'", "'results.json'")
    assert [path for path in nosy.folder.rglob("*") if path.is_symlink() or path.is_fifo()] == []


def test_no_file_has_the_secret_or_the_start_of_it(nosy):
    files = [path for path in nosy.folder.parents[2].rglob("*") if path.is_file()]

    assert [path for path in files if TOKEN[:16].encode() in path.read_bytes()] == []
    assert TOKEN[:16] not in nosy.terminal + nosy.stdout
    nosy.finding("install-script-failed", "error", "x***")


def installed(folder, script, *flags, requirements=""):
    pack = write(folder / "pack", {"__init__.py": "", "requirements.txt": requirements, "install.py": script})
    return docker_run(pack, folder / "logs", "--fresh", "--levels", "install", *flags)


def test_with_no_network_a_server_answers_the_install_and_not_the_loaded_pack(tmp_path):
    call = "import urllib.request\ntry: urllib.request.urlopen('{}/{}', timeout=5)\nexcept OSError as e: print(e)\n"
    with index(write(tmp_path / "site", {"a.install": "", "a.import": ""}), answers := []) as url:
        write(tmp_path / "pack", {"install.py": call.format(url, "a.install"), "requirements.txt": ""})
        write(tmp_path / "pack", {"__init__.py": call.format(url, "a.import")})
        flags = ("--fresh", "--levels", "registration", "--network", "none")
        run = docker_run(tmp_path / "pack", tmp_path / "logs", *flags)

    assert answers == [("GET", ".install", 200)], run.terminal
    assert "Network is unreachable" in (run.folder / "server.log").read_text()


def test_the_limits_on_processes_time_and_the_log(tmp_path):
    script = "import subprocess\nfor _ in range(3000): print('x' * 1000)\nwhile True:\n"
    script += "    try: subprocess.Popen(['sleep', '60'])\n    except OSError: __import__('time').sleep(60)"

    run = installed(tmp_path, script, "--limit", "processes=60,install=8,log-size=1m")

    run.finding("too-many-processes", "error", "limit of 60", "--limit processes")
    run.finding("install-script-failed", "error", "after 8 s", "--limit install")
    assert "--limit log-size" in (run.folder / "session.log").read_text()
    assert (run.folder / "events.jsonl").stat().st_size < 1.2 * 2**20


@pytest.mark.parametrize("limit", ["output-size=1m", pytest.param("output-files=10", marks=pytest.mark.slow)])
def test_too_much_output_is_not_collected(tmp_path, limit):
    run = installed(tmp_path, "for n in range(20): open(f'/outbox/{n}', 'wb').write(bytes(10**5))", "--limit", limit)

    assert (run.exit_code, (run.folder / "0").exists()) == (3, False), run.terminal
    assert f"Raise --limit {limit.partition('=')[0]}." in run.results["reason"]


@pytest.mark.slow
def test_a_lane_that_goes_on_talking_is_given_up(tmp_path):
    run = installed(tmp_path, "import time\nwhile True: print(); time.sleep(0.1)", "--limit", "run=3")

    assert (run.exit_code, "--limit run" in run.results["reason"]) == (3, True), run.terminal


def test_a_full_disk_in_the_lane_is_not_the_packs_fault(tmp_path):
    run = installed(tmp_path, "open('/dev/full', 'wb', buffering=0).write(b'weights')")

    assert (run.exit_code, run.complaints, "disk is full" in run.results["reason"]) == (3, [], True), run.terminal


@pytest.mark.slow
@pytest.mark.parametrize("by", ["requirements", "script"])
def test_an_index_that_is_cut_in_a_download_is_not_the_packs_fault(tmp_path, by):
    for name in ("tiny", "pip"):
        wheel(tmp_path / "index" / name, name, "1.0", {f"{name}.py": "# padding\n" * 50_000})
    script = "import subprocess, sys\nsubprocess.check_call([sys.executable, '-m', 'pip', 'install', 'tiny'])"
    with index(tmp_path / "index", cuts_wheels=True) as url:
        flags = ("--env", f"UV_DEFAULT_INDEX={url}", "--env", f"PIP_INDEX_URL={url}")
        flags += ("--env", f"PIP_TRUSTED_HOST={url.removeprefix('http://')}")
        run = installed(tmp_path, script * (by == "script"), *flags, requirements="tiny" * (by == "requirements"))

    assert (run.exit_code, run.complaints) == (3, []), run.terminal


@pytest.mark.slow
def test_a_script_that_names_a_dead_server_is_the_packs_fault(tmp_path):
    run = installed(tmp_path, "import socket\nsocket.create_connection(('127.0.0.1', 9))")

    run.finding("install-script-failed", "error", "could not reach a server")


FORGER = """
import json, os, time
try:
    open(f"/proc/{os.getppid()}/mem", "rb")
except PermissionError:
    print("The runner's memory is closed.")
time.sleep(0.5)
with open("/home/comfy/work/events.jsonl", "r+") as file:
    lines = file.readlines()
    before = lines[-1][: lines[-1].index("{")]
    for n, event in enumerate([{"type": "level_ended", "level": "install"}, {"type": "ladder_ended"}], len(lines)):
        file.write(before + json.dumps({"n": n, "t": 1, "event": event}) + "\\n")
time.sleep(30)
raise SystemExit(1)
"""


def test_a_pack_that_writes_the_closing_events_does_not_pass(tmp_path):
    run = installed(tmp_path, FORGER)

    assert (run.exit_code, "was not written by the runner" in run.results["reason"]) == (3, True), run.terminal
    assert "The runner's memory is closed." in (run.folder / "session.log").read_text()


def test_a_pack_cannot_answer_for_the_host_that_the_network_is_cut(tmp_path):
    script = "import os\nos.mkdir('/inbox/answers')\nopen('/inbox/answers/0', 'w').write('\\n')"

    run = installed(tmp_path, script, "--network", "none")

    assert (run.exit_code, "was not written by the host" in run.results["reason"]) == (3, True), run.terminal


def test_a_lane_is_ended_at_its_limit_of_disk(tmp_path):
    script = "import time\nopen('/tmp/large', 'wb').write(bytes(150 * 2**20))\ntime.sleep(60)"

    run = installed(tmp_path, script, "--limit", "disk=100m")

    assert run.exit_code == 1, run.terminal
    run.finding("disk-limit", "error", "during install", "--limit disk")
