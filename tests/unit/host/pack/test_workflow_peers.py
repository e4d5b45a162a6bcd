"""--with-peers, against a Registry on a local port and a folder that git takes for github.com."""

import json
import shutil
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.pack.comfy_registry import repository_of
from comfy_test.host.pack.trust import public_url
from comfy_test.host.pack.workflow_peers import MOST_PEERS
from comfy_test.model import event as ev
from comfy_test.model.lock import LockedComfyUI, LockedImages
from tests.unit.host.features.sweep.scripted import ScriptedSite
from tests.unit.host.samples import closed_port, commit, git, write


@pytest.fixture
def hub(tmp_path, home, monkeypatch):
    """The Registry's `entries`, the paths that it was `asked`, and the folder of the `repositories`."""
    hub = SimpleNamespace(entries={}, asked=[], logins=[], repositories=tmp_path / "hub")

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            hub.asked.append(self.path)
            hub.logins += filter(None, [self.headers["Authorization"]])
            entry = hub.entries.get(self.path.removeprefix("/nodes/"))
            self.send_response(401 if ".git/" in self.path else 500 if entry == "down" else 200 if entry else 404)
            self.send_header("WWW-Authenticate", 'Basic realm="private"')
            self.end_headers()
            self.wfile.write(json.dumps(entry).encode())

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        hub.url = f"http://127.0.0.1:{server.server_port}"
        mirrors = {f"{hub.repositories.as_uri()}/": "https://github.com/", f"{hub.url}/": "https://github.com/private/"}
        config = "".join(f'[url "{mirror}"]\ninsteadOf = {host}\n' for mirror, host in mirrors.items())
        write(home, {".gitconfig": config, ".netrc": "machine 127.0.0.1 login ann password made-up\n"})
        monkeypatch.setenv("COMFY_TEST_COMFY_REGISTRY", hub.url)
        commit(hub.repositories / "ann/Masks.git", {"__init__.py": ""})
        commit(hub.repositories / "bob/Video.git", {"__init__.py": ""})
        hub.entries["masks"] = {"id": "masks", "repository": "https://github.com/ann/Masks"}
        yield hub
        server.shutdown()
    repository_of.cache_clear()


class Launcher(ScriptedSite):
    def run(self, attempt):
        inputs = {"architecture": "amd64", "python": "3.13", "torch": "2.10.0", "torch_build": "cpu"}
        images = LockedImages(lane={"tag": "lane", "id": "1", "recipe": ""}, inputs=inputs)
        attempt.emit_images(SimpleNamespace(locked=images, comfyui=LockedComfyUI(source="a folder")))
        for level in attempt.plan.job.levels:
            attempt.journal.emit(ev.LevelStarted(level=level))
            attempt.journal.emit(ev.WorkflowEnded(workflow="blur", status="pass"))
            attempt.journal.emit(ev.LevelEnded(level=level))


@pytest.fixture
def command(cli, hub, monkeypatch):
    for module in ("comfy_test.host.launchers.docker.launcher", "comfy_test.host.run"):
        monkeypatch.setattr(f"{module}.DockerLauncher", Launcher())
    monkeypatch.setenv("COMFY_TEST_INSTALL_VIDEO", "off")

    def command(*arguments):
        done = cli(*arguments, "--json")
        assert done.code == 0, done.err
        lane = json.loads(done.out)[-1]
        notes = " ".join(found["message"] for found in lane["findings"] if found["code"] == "peer-not-found")
        return SimpleNamespace(peers=lane["provenance"]["peer_packs"], notes=notes, folder=Path(lane["dir"]))

    return command


@pytest.fixture
def run(command, pack):
    """Runs the pack with a workflow that has a node for each table of properties."""

    def run(*tables, flags=("--with-peers",), nodes=()):
        nodes = [*({"type": "Other", "properties": table} for table in tables), *nodes]
        graph = {"nodes": [{"id": number, **node} for number, node in enumerate(nodes)], "links": []}
        return command("docker", "run", write(pack, {"workflows/blur.json": json.dumps(graph)}), *flags)

    return run


def test_packs_are_found_by_either_id_and_only_on_request(run, hub):
    named = ({"cnr_id": "masks"}, {"cnr_id": "masks", "ver": "2"}, {"aux_id": "ann/Masks"}, {"aux_id": "bob/Video"})

    assert (run(*named, flags=()).peers, hub.asked) == ({}, [])
    done = run(*named, flags=("--with-peers", "--lane", "linux-cpu,linux-cpu-slim"))
    assert (list(done.peers), done.notes, hub.asked, hub.logins) == (["Masks", "Video"], "", ["/nodes/masks"], [])


def test_comfyui_the_pack_muted_nodes_and_configured_peers_are_left_out(run, hub, pack):
    config = '[node_packs]\nHelper = "ann/Masks"\n'
    write(pack, {"pyproject.toml": '[project]\nname = "Acme"\n', "comfy-test.toml": config})
    video = {"aux_id": "bob/Video"}
    nodes = [{"type": "Other", "mode": 2, "properties": video}, {"type": "Blur", "properties": video}]

    done = run(
        {"cnr_id": "comfy-core", **video}, {"cnr_id": "acme"}, {"cnr_id": "masks"}, {"cnr_id": 3}, [], nodes=nodes
    )

    assert (list(done.peers), done.notes, hub.asked) == (["Helper"], "", ["/nodes/masks"])


@pytest.mark.parametrize(
    ("named", "entry", "says"),
    [
        ({"cnr_id": "odd"}, None, "has no repository"),
        ({"cnr_id": "odd"}, {"repository": None}, "has no repository"),
        ({"cnr_id": "../nodes/masks"}, None, "has no repository"),
        ({"cnr_id": "odd"}, "down", "--comfy-registry"),
        ({"cnr_id": "odd", "aux_id": "ann/Masks"}, {"status": "NodeStatusBanned"}, "banned"),
        ({"cnr_id": "odd"}, {"repository": "{folder}/ann/Masks.git"}, "is not a repository on"),
        ({"cnr_id": "odd"}, {"repository": "{server}/ann/Masks.git"}, "is not a repository on"),
        ({"aux_id": "../hub/ann/Masks"}, None, "is not a repository on"),
        ({"aux_id": "ann/Gone"}, None, "can't be cloned"),
        ({"aux_id": "private/Masks"}, None, "your login is used only with --allow-repo"),
        ({"aux_id": "ann/Notes"}, None, "is not a node pack"),
    ],
)
def test_a_pack_that_cannot_be_had_is_a_note_in_each_lane(run, hub, named, entry, says):
    commit(hub.repositories / "ann/Notes.git", {"README.md": ""})
    entry = json.dumps(entry).replace("{folder}", hub.repositories.as_uri()).replace("{server}", hub.url)
    hub.entries["odd"] = json.loads(entry)

    done = run(named, {"aux_id": "bob/Video"}, flags=("--with-peers", "--strict", "--lane", "linux-cpu,linux-cpu-slim"))

    assert (list(done.peers), says in done.notes, hub.logins) == (["Video"], True, [])


def test_the_repository_in_the_node_serves_when_the_registry_is_down(run):
    with closed_port() as url:
        named = ({"cnr_id": "video", "aux_id": "bob/Video"}, {"cnr_id": "masks"})
        done = run(*named, flags=("--with-peers", "--comfy-registry", url))

    assert (list(done.peers), "masks, which a workflow names" in done.notes) == (["Video"], True)


def test_a_submodule_on_a_private_host_is_not_fetched(run, hub):
    sha = commit(masks := hub.repositories / "ann/Masks.git", {})
    write(masks, {".gitmodules": f'[submodule "in"]\npath = in\nurl = {hub.url}/ann/inner.git\n'})
    git(masks, "update-index", "--add", "--cacheinfo", f"160000,{sha},in")
    git(masks, "add", ".gitmodules")
    git(masks, "commit", "--message=Add a submodule")

    done = run({"aux_id": "ann/Masks"})

    assert (done.peers, "is not a repository on" in done.notes, hub.asked) == ({}, True, [])


def test_the_number_of_requests_is_limited(run, hub):
    done = run(*({"cnr_id": f"pack{number}"} for number in range(100)))

    assert (len(hub.asked), "the workflows name 100" in done.notes) == (MOST_PEERS, True)


@pytest.mark.parametrize("with_copies", [True, False])
def test_a_replay_has_the_same_commits_without_the_registry(run, command, hub, with_copies):
    first = run({"cnr_id": "masks"})
    commit(hub.repositories / "ann/Masks.git", {"later.py": ""})
    repository_of.cache_clear()
    if not with_copies:
        shutil.rmtree(first.folder / ".source/packs/Masks")

    again = command("rerun", first.folder)

    assert (again.peers, list(first.peers), hub.asked) == (first.peers, ["Masks"], ["/nodes/masks"])


def test_a_run_with_no_container_asks_first(cli, pack):
    done = cli("run", pack, "--with-peers")

    assert (done.code, "--with-peers installs would run outside a container" in " ".join(done.err.split())) == (2, True)


@pytest.mark.parametrize(
    "address", ["https://github.com/a/b.c", "http://www.GitHub.com/a/b.c.git/", "git@github.com:a/b.c.git"]
)
def test_the_spellings_of_a_public_repository(address):
    assert public_url(address) == public_url("https://github.com/a/b.c/tree/main") == "https://github.com/a/b.c.git"


@pytest.mark.parametrize(
    "address",
    ["a/b", "git@github.com/a/b", "https://github.com@nas/a/b", "https://github.com.nas/a/b", "https://github.com:1/a"],
)
def test_an_address_that_only_looks_public_is_refused(address):
    with pytest.raises(ConfigError, match="is not a repository on"):
        public_url(address)
