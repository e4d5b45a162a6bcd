import threading

import pytest
from werkzeug.serving import make_server

from comfy_test.scenarios.app.server import create_app
from tests.report.conftest import browser, build_lane, complaints, new_lane, page  # noqa: F401
from tests.scenarios.conftest import bench, site  # noqa: F401


@pytest.fixture
def logs(tmp_path):
    return tmp_path / "logs"


@pytest.fixture
def new_app(tmp_path, logs, monkeypatch):
    """Each call is a restart."""
    monkeypatch.setenv("HOME", str(tmp_path))
    return lambda: create_app(logs, tmp_path / "packs.json")


@pytest.fixture
def app(new_app):
    return new_app()


@pytest.fixture
def client(app):
    return app.test_client()


@pytest.fixture
def serve():
    """serve(wsgi_app) gives its address."""
    servers = []

    def start(application):
        servers.append(server := make_server("127.0.0.1", 0, application, threaded=True))
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        return f"http://127.0.0.1:{server.server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def address(serve, app):
    return serve(app)
