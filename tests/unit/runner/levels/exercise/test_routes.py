import io
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest
from PIL import Image

from comfy_test.analysis.source import PackSource
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.routes.calls import Parameters, RouteCall
from comfy_test.runner.levels.exercise.routes.check import _route_evidence
from comfy_test.runner.levels.exercise.routes.markers import markers
from comfy_test.runner.levels.exercise.secret_widgets import secret_widgets_of
from comfy_test.runner.observations import Logged
from comfy_test.runner.server.kit_client import Route
from comfy_test.runner.verdict.policy import ruling_on
from tests.e2e.harness import write
from tests.unit.runner.sessions import raised_by, session_for

SOURCE = """
def folder_of(query):
    return query.get("folder")

@routes.post("/save/{kind}")
async def save(request):
    body = await request.json()
    answer["status"] = folder_of(request.query), body["name"]

@routes.get("/version")
async def version(request):
    return "1"
"""


def parameters(tmp_path, method, path, line):
    files = {"__init__.py": SOURCE}
    session = SimpleNamespace(source=PackSource(write(tmp_path, files), files), in_pack=lambda _: "__init__.py")
    return Parameters(session, Route(method=method, path=path, file="__init__.py", line=line))


def test_a_route_gets_each_name_that_its_handler_or_a_helper_looks_up(tmp_path):
    found = parameters(tmp_path, "POST", "/save/{kind}", 5)
    request = next(found.with_paths(["../a b"])).request()

    assert found.names == ["kind", "name", "folder"]
    assert (request["url"], request["json"]["name"]) == ("/save/..%2Fa%20b", "sample")


def test_a_route_that_reads_nothing_is_called_once(tmp_path):
    found = parameters(tmp_path, "GET", "/version", 10)

    assert (found.reads_request, len([*found.ordinary(), *found.with_paths(["/a"])])) == (False, 1)


@pytest.mark.parametrize(
    ("line", "is_error"),
    [
        ("store(**body)", False),
        ("getattr(types.ModuleType('nodes'), body['name'])", False),
        ("import an_optional_package", False),
        ("store(body['name'], 1, 2)", True),
        ("types.ModuleType('nodes').gone", True),
        ("import an_absent_package", True),
        ("sample", True),
    ],
)
def test_a_route_has_an_error_only_if_every_users_request_would_fail(tmp_path, line, is_error):
    code = f"import types\ndef store(title, text): ...\ndef handle(body):\n    {line}"
    session = session_for(tmp_path, {"__init__.py": code, "README.md": "Optional: pip install an-optional-package"})
    write(tmp_path / "ComfyUI", {"nodes.py": ""})
    call = RouteCall(Route(method="POST", path="/save", file="__init__.py", line=3), {"name": "sample"})
    logged = Logged(kind="logged", route="POST /save", error=raised_by(session, f"handle({call.values})"))

    found = _route_evidence(session, logged, call, reads_request=True)

    assert (ruling_on(replace(found, input="generated")) == "error") == is_error


def test_the_markers_show_what_a_request_did_and_are_put_back():
    with markers() as files:
        text, folder = Path("/" + files.paths[0].lstrip("./")), Path(files.paths[-1])
        Image.open(folder / "marker.png").save(thumbnail := io.BytesIO(), "JPEG")
        answers = [text.read_bytes(), thumbnail.getvalue(), str([*folder.iterdir()]).encode(), str(text).encode()]
        assert [*map(files.effect_of, answers)] == ["returns a file", "returns a file", "lists a folder", None]
        text.unlink()
        assert files.effect_of(b"") == "moves or deletes a file"
        text.write_bytes(b"")
        assert [files.effect_of(b""), files.effect_of(b"")] == ["writes a file", None]


@pytest.mark.parametrize(
    ("node", "name", "options", "is_secret"),
    [
        ("Ask", "API Key", {}, True),
        ("Ask", "gemini_key", {}, True),
        ("HuggingFaceUpload", "token", {}, True),
        ("Replace", "token", {}, False),
        ("Encode", "pad_token", {}, False),
        ("Ask", "api_key_variable", {}, False),
        ("Ask", "api_key", {"forceInput": True}, False),
    ],
)
def test_a_widget_is_a_secret_by_its_name(node, name, options, is_secret):
    definition = definition_of(node, {"input": {"required": {name: ["STRING", options]}}})

    assert bool(secret_widgets_of(definition)) == is_secret
