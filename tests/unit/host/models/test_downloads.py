import hashlib
import io
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.io.journal import Journal
from comfy_test.host.models.cache import supply
from comfy_test.host.models.declared import Declared, declared_by
from comfy_test.host.models.folders import ModelIndex, index_models
from comfy_test.host.pack.config import read_config
from comfy_test.host.request import Request
from comfy_test.model.config import TestConfig
from comfy_test.model.workflow import Workflow
from tests.e2e.harness import write

CONTENT = bytes(range(256)) * 2048
HASH = hashlib.sha256(CONTENT).hexdigest()
ON_THE_HUB = "https://huggingface.co/a/b/resolve/main/m.pt"
PIECE = 2**17


class Hub(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        hub.asked.append(self.headers)
        if status := hub.statuses.pop(0) if hub.statuses else None:
            self.send_error(status)
            return
        if self.path == "/login" or (self.path == "/members" and "Authorization" not in self.headers):
            self.send_response(200 if self.path == "/login" else 307)
            self.send_header("Location", "/login")
            self.send_header("Content-Type", "text/html")
            self.end_headers()
            return
        resumes = hub.ranges and "Range" in self.headers and self.headers.get("If-Range", hub.etag) == hub.etag
        start = int(self.headers["Range"][6:-1]) if resumes else 0
        self.send_response(206 if resumes else 200)
        self.send_header("Content-Length", len(hub.content) - start)
        self.send_header("ETag", hub.etag)
        self.end_headers()
        self.wfile.write(hub.content[start:][: hub.most])

    def log_message(self, *_):
        pass


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        vars(server).update(asked=[], statuses=[], ranges=True, most=None, content=CONTENT, etag='"1"')
        server.url = f"http://127.0.0.1:{server.server_port}"
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(tmp_path / "cache"))
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield server
        server.shutdown()


def supplied(url=ON_THE_HUB, sha256=HASH, shelf=None, download=True, **request):
    """The model's content or None, and the findings."""
    shelf, model = shelf or ModelIndex(), Declared("unet/m.pt", url, sha256, "a.json")
    findings = supply(shelf, [model], Request(download_models=download, **request), Journal(io.StringIO()))
    said = [(found.severity, found.code) for found in findings]
    return next((path.read_bytes() for path in shelf.mounts if path.is_file()), None), said


@pytest.mark.parametrize("sha256", [HASH, None])
def test_a_model_is_fetched_only_when_asked_and_only_once(hub, sha256):
    assert supplied(sha256=sha256, download=False) == (None, [("note", "model-not-downloaded")])
    assert not hub.asked
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda _: supplied(sha256=sha256), range(3))) == [(CONTENT, [])] * 3
    assert supplied(sha256=sha256, download=False) == (CONTENT, [])
    assert len(hub.asked) == 1


def test_a_connection_that_drops_is_taken_up_where_it_stopped(hub):
    hub.most = PIECE
    assert supplied() == (CONTENT, [])
    assert [headers["Range"] for headers in hub.asked] == [None, *(f"bytes={n * PIECE}-" for n in (1, 2, 3))]


@pytest.mark.parametrize(
    ("sha256", "change", "requests"),
    [(HASH, {}, 1), (HASH, {"ranges": False}, 1), (None, {}, 1), (None, {"content": b"new", "etag": '"2"'}, 1)],
)
def test_so_is_one_that_an_earlier_run_gave_up(hub, sha256, change, requests):
    hub.most, hub.statuses = PIECE, [None, 503, 503, 503]
    with pytest.raises(BrokenError, match="resumes the download"):
        supplied(sha256=sha256)
    vars(hub).update(change, most=None, asked=[])

    assert supplied(sha256=sha256) == (hub.content, [])
    assert [headers["Range"] for headers in hub.asked] == [f"bytes={PIECE}-"] * requests


def test_a_damaged_part_is_fetched_again_and_not_blamed_on_the_pack(hub, tmp_path):
    write(tmp_path / "cache/models/downloads", {f"{HASH}.part": "damaged"})
    assert supplied() == (CONTENT, [])


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"content": b"other"}, ("error", "model-download-failed")),
        ({"statuses": [404]}, ("error", "model-download-failed")),
        ({"statuses": [401]}, ("warning", "model-not-downloaded")),
    ],
)
def test_a_wrong_hash_or_address_is_the_packs_fault_and_a_gate_is_not(hub, change, said):
    vars(hub).update(change)
    assert supplied() == (None, [said])
    assert supplied(download=False)[0] is None


def test_with_no_hash_only_a_hub_is_asked(hub):
    assert supplied(f"{hub.url}/inside", None) == (None, [("warning", "model-not-downloaded")])
    assert not hub.asked


def test_a_login_goes_only_to_the_hub_and_only_if_the_pack_is_given_it(hub, tmp_path, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "ambient")
    monkeypatch.setenv("NETRC", str(write(tmp_path, {"netrc": "machine 127.0.0.1 login a password b"}) / "netrc"))
    hub.statuses, given = [404] * 3, {"HF_TOKEN": "given"}
    supplied()
    supplied(secrets=given)
    monkeypatch.delenv("HF_ENDPOINT")
    supplied(f"{hub.url}/elsewhere", secrets=given)
    assert [headers["Authorization"] for headers in hub.asked] == [None, "Bearer given", None]


def test_civitai_is_a_hub_with_a_token_of_its_own(hub, monkeypatch):
    hosts = ("civitai.com", "civitai.red", "civitai.com.example.invalid")
    named = [Declared("a/b.pt", f"https://{host}/api/download/models/1", None, "a.json") for host in hosts]
    assert [(m.may_be_fetched, m.token_name) for m in named] == [*[(True, "CIVITAI_API_TOKEN")] * 2, (False, None)]

    monkeypatch.delenv("HF_ENDPOINT")
    monkeypatch.setattr("comfy_test.host.models.declared._CIVITAI", (f"{hub.url}/",))
    assert supplied(f"{hub.url}/members", None) == (None, [("warning", "model-not-downloaded")])
    assert supplied(f"{hub.url}/members", None, secrets={"HF_TOKEN": "a", "CIVITAI_API_TOKEN": "b"}) == (CONTENT, [])
    assert hub.asked[-1]["Authorization"] == "Bearer b"


def test_the_users_own_copy_is_not_fetched_under_either_name_of_its_folder(hub, tmp_path):
    assert supplied(shelf=index_models([write(tmp_path / "own", {"diffusion_models/m.pt": ""})])) == (None, [])
    assert not hub.asked


def test_what_a_workflow_declares():
    def entry(name, **more):
        return {"name": name, "directory": "vae", "url": f"https://example.invalid/{name}", **more}

    def node(chosen, *entries, mode=0):
        return {"id": 1, "type": "A", "mode": mode, "widgets_values": [chosen], "properties": {"models": list(entries)}}

    graph = {
        "models": [entry("top.pt", hash=HASH.upper(), hash_type="SHA-256"), entry("../out.pt"), 3, {"name": 1}],
        "nodes": [
            node("a.pt", entry("a.pt", hash=HASH, hash_type="blake3"), entry("stale.pt")),
            node("off.pt", entry("off.pt"), mode=4),
        ],
        "definitions": {
            "subgraphs": [
                {"id": "s", "nodes": [node("in.pt", entry("in.pt")), node("f.pt", entry("f.pt", url="file:///x"))]}
            ]
        },
    }
    declared = declared_by(TestConfig(), "", [Workflow(name="w", file="w.json", graph=graph)])
    assert {model.path: model.sha256 for model in declared} == {"vae/top.pt": HASH, "vae/a.pt": None, "vae/in.pt": None}


def test_what_a_config_declares(tmp_path):
    text = f"[test.models]\n'models\\vae\\a b.pt' = {{ HuggingFace = 'ann/vae', SHA256 = ' {HASH.upper()}' }}"
    [model] = declared_by(read_config(write(tmp_path, {"comfy-test.toml": text})).test, "comfy-test.toml", [])
    assert (model.path, model.sha256) == ("vae/a b.pt", HASH)
    assert model.url == "https://huggingface.co/ann/vae/resolve/main/a%20b.pt"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        (f'"a.pt" = {{ url = "https://a/b", sha256 = "{HASH}" }}', "Name a folder and a file"),
        (f'"vae/../../a.pt" = {{ url = "https://a/b", sha256 = "{HASH}" }}', "not a valid model path"),
        ('"vae/a.pt" = { url = "https://a/b" }', "lacks the key 'sha256'"),
        (f'"vae/a.pt" = {{ sha256 = "{HASH}" }}', "either `url`, or `huggingface`"),
        (f'"vae/a.pt" = {{ url = "file:///x", sha256 = "{HASH}" }}', "url"),
    ],
)
def test_a_wrong_declaration_is_refused(tmp_path, line, words):
    with pytest.raises(ConfigError, match=words):
        read_config(write(tmp_path, {"comfy-test.toml": f"[test.models]\n{line}"}))
