"""The connection, against a stand-in API server whose authority is as plain as an older EKS cluster's."""

import json
import ssl
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from comfy_test.errors import BrokenError
from comfy_test.executors.kubernetes.api import Api, DroppedError, RefusedError
from tests.unit.conftest import home  # noqa: F401
from tests.unit.host.samples import write

KEY = ("-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes")
NO_IDENTIFIERS = "subjectKeyIdentifier=none\nauthorityKeyIdentifier=none\n"
OPENSSL = (
    "[req]\ndistinguished_name=name\n[name]\n"
    f"[authority]\nbasicConstraints=critical,CA:true\n{NO_IDENTIFIERS}"
    f"[server]\nsubjectAltName=IP:127.0.0.1\n{NO_IDENTIFIERS}"
)


class Server(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.tokens.append(token := self.headers["Authorization"].removeprefix("Bearer "))
        usual = 401 if token != self.server.valid else 404 if "/exec" in self.path else 200
        self.send_response(self.server.statuses.pop() if self.server.statuses else usual)
        self.send_header("Retry-After", "7")
        self.send_header("Content-Length", "2")
        self.end_headers()
        self.wfile.write(b"{}")

    def log_message(self, *_):
        pass


def certificate(folder, name, kind, *signed):
    files = ("-config", "openssl.cnf", "-keyout", f"{name}.key", "-out", f"{name}.pem")
    command = ["openssl", "req", "-x509", *KEY, "-subj", f"/CN={name}", "-extensions", kind, *files, *signed]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


@pytest.fixture
def server(tmp_path):
    write(tmp_path, {"openssl.cnf": OPENSSL, "token": "first"})
    certificate(tmp_path, "ca", "authority")
    certificate(tmp_path, "server", "server", "-CA", "ca.pem", "-CAkey", "ca.key")
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "server.pem", tmp_path / "server.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Server) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        vars(server).update(tokens=[], statuses=[], valid="first", folder=tmp_path)
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def kubeconfig(server, user="file", authority="ca.pem", current="ours"):
    version = "client.authentication.k8s.io/v1"
    credential = json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "%s"}})
    script = f"printf '{credential}' $(cat {server.folder}/token)"
    users = {
        "file": {"tokenFile": "token"},
        "plugin": {"exec": {"apiVersion": version, "command": "sh", "args": ["-c", script]}},
        "other": {"token": "another cluster's"},
    }
    cluster = {"server": f"https://127.0.0.1:{server.server_port}", "certificate-authority": authority}
    contexts = {"ours": user, "theirs": "other"}
    document = {
        "current-context": current,
        "clusters": [{"name": "one", "cluster": cluster}],
        "users": [{"name": name, "user": each} for name, each in users.items()],
        "contexts": [{"name": name, "context": {"cluster": "one", "user": who}} for name, who in contexts.items()],
    }
    return write(server.folder, {"config": json.dumps(document)}) / "config"


def test_an_authority_without_key_identifiers_is_trusted_and_another_is_not(server):
    certificate(server.folder, "stranger", "authority")

    assert Api(kubeconfig(server)).call("GET", "pods") == {}
    with pytest.raises(BrokenError, match="CERTIFICATE_VERIFY_FAILED"):
        Api(kubeconfig(server, authority="stranger.pem")).call("GET", "pods")


@pytest.mark.parametrize("user", ["file", "plugin"])
def test_a_token_that_has_ended_is_read_again_for_the_same_context(server, user):
    api = Api(kubeconfig(server, user))
    kubeconfig(server, user, current="theirs")
    (server.folder / "token").write_text(valid := "second")
    server.valid = valid
    assert api.call("GET", "pods") == {}

    (server.folder / "token").write_text(valid := "third")
    server.valid = valid
    with pytest.raises(DroppedError):  # The stand-in has no such pod.
        api.exec("pod", "lane", ["true"])
    assert server.tokens == ["first", "second", "second", "third"]


def test_a_second_refusal_is_final(server):
    server.valid = "none that the user has"
    with pytest.raises(RefusedError, match="Log in to the cluster again"):
        Api(kubeconfig(server)).call("GET", "pods")

    assert server.tokens == ["first", "first"]


def test_a_busy_server_gets_the_pause_that_it_asks_for(server, monkeypatch):
    api, slept, server.statuses = Api(kubeconfig(server)), [], [429]
    monkeypatch.setattr("time.sleep", slept.append)

    assert (api.call("GET", "pods"), sum(slept)) == ({}, 7)
