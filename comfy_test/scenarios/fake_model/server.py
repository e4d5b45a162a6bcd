"""The fake model's HTTP server, which answers as OpenAI's chat completions do: whole, or as a stream of chunks.

Its paths work with or without `/v1`.
"""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlsplit

from pydantic import ValidationError

from comfy_test.errors import ConfigError
from comfy_test.scenarios.fake_model.answers import Answer, Json, Model, Request, as_text, fault_in, script_in
from comfy_test.scenarios.fake_model.remote import OWNER

MAX_REQUEST_BYTES = 64 * 2**20
_MODEL = {"id": "fake", "object": "model", "created": 0, "owned_by": OWNER}


class FakeModelServer(ThreadingHTTPServer):
    """An HTTP server that answers chat completion requests with a fake model."""

    request_queue_size = 128

    def __init__(self, host: str, port: int, script: Iterable[Answer] = (), seed: int | None = None) -> None:
        try:
            super().__init__((host, port), _Handler)
        except OSError as error:
            raise ConfigError(f"{host}:{port} can't be used: {error.strerror}. Choose another with --port.") from None
        self.model = Model(script, seed)
        self.url = f"http://{host}:{self.server_port}/v1"


class _Handler(BaseHTTPRequestHandler):
    server: FakeModelServer
    disable_nagle_algorithm = True

    def do_OPTIONS(self) -> None:
        self._begin(HTTPStatus.NO_CONTENT, {"Access-Control-Allow-Headers": "*, Authorization"})

    def do_GET(self) -> None:
        if self._route == "/models":
            self._send(HTTPStatus.OK, {"object": "list", "data": [_MODEL]})
        elif self._route.startswith("/models/"):
            self._send(HTTPStatus.OK, _MODEL | {"id": self._route.removeprefix("/models/")})
        else:
            self._unknown()

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "")
        if not length.isdecimal() or int(length) > MAX_REQUEST_BYTES:
            self._refuse(HTTPStatus.BAD_REQUEST, f"Send a Content-Length of at most {MAX_REQUEST_BYTES >> 20} MiB.")
            return
        body = self.rfile.read(int(length))
        try:
            if self._route == "/chat/completions":
                request = Request.model_validate_json(body)
                with suppress(ConnectionError):
                    self._send_answer(request, self.server.model.answer(request))
            # A page may ask the model, as some extensions do; but it may not set the model's script.
            elif self._route == "/script" and "Origin" not in self.headers:
                self.server.model.play(script_in(body))
                self._send(HTTPStatus.OK, {})
            else:
                self._unknown()
        except ValidationError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, fault_in(error))
        except ConfigError as error:
            self._refuse(HTTPStatus.BAD_REQUEST, str(error))
        except (LookupError, TypeError, AttributeError) as error:
            self._refuse(HTTPStatus.BAD_REQUEST, f"A tool or the response format is malformed: {error!r}.")

    def log_message(self, format: str, *args: object) -> None:
        """Log nothing, because the log of the app under test is the useful one."""

    @property
    def _route(self) -> str:
        return urlsplit(self.path).path.removeprefix("/v1").rstrip("/")

    def _send_answer(self, request: Request, answer: Answer) -> None:
        if answer.status != HTTPStatus.OK:
            self._refuse(answer.status, as_text(answer.content or "The script has an error here."))
        elif not request.stream:
            self._send(HTTPStatus.OK, completion(request, answer))
        else:
            self._begin(HTTPStatus.OK, {"Content-Type": "text/event-stream", "Cache-Control": "no-cache"})
            for chunk in chunks(request, answer):
                self.wfile.write(f"data: {json.dumps(chunk)}\n\n".encode())
                time.sleep(answer.seconds_per_word)
            if answer.stall:
                self.rfile.read(1)  # This blocks until the client disconnects.
            else:
                self.wfile.write(b"data: [DONE]\n\n")

    def _unknown(self) -> None:
        self._refuse(HTTPStatus.NOT_FOUND, "The fake model has only /v1/chat/completions and /v1/models.")

    def _refuse(self, status: int, message: str) -> None:
        self._send(status, {"error": {"message": message, "type": "invalid_request_error", "code": None}})

    def _send(self, status: int, document: Json) -> None:
        body = json.dumps(document).encode()
        self._begin(status, {"Content-Type": "application/json", "Content-Length": str(len(body))})
        self.wfile.write(body)

    def _begin(self, status: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        for name, value in {"Access-Control-Allow-Origin": "*", **headers}.items():
            self.send_header(name, value)
        self.end_headers()


def completion(request: Request, answer: Answer) -> Json:
    """Return an answer as one chat completion document."""
    calls = _calls(answer)
    message = {"role": "assistant", "content": _content(answer), **({"tool_calls": calls} if calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": _ending(answer)}
    return {**_heading(request, "chat.completion"), "choices": [choice], "usage": _usage(request, answer)}


def chunks(request: Request, answer: Answer) -> Iterator[Json]:
    """Yield an answer as the chunks of a streamed chat completion, a word at a time."""
    heading = _heading(request, "chat.completion.chunk")

    def chunk(delta: Json, ending: str | None = None) -> Json:
        return {**heading, "choices": [{"index": 0, "delta": delta, "finish_reason": ending}]}

    yield chunk({"role": "assistant", "content": None if _content(answer) is None else ""})
    for word in _words(_content(answer) or ""):
        yield chunk({"content": word})
    for index, call in enumerate(_calls(answer)):
        yield chunk({"tool_calls": [{**call, "index": index, "function": {**call["function"], "arguments": ""}}]})
        for word in _words(call["function"]["arguments"]):
            yield chunk({"tool_calls": [{"index": index, "function": {"arguments": word}}]})
    if not answer.stall:
        yield chunk({}, _ending(answer))
        if (request.stream_options or {}).get("include_usage"):
            yield {**heading, "choices": [], "usage": _usage(request, answer)}


def _heading(request: Request, kind: str) -> Json:
    return {"id": f"chatcmpl-{uuid.uuid4().hex}", "object": kind, "created": int(time.time()), "model": request.model}


def _content(answer: Answer) -> str | None:
    return None if answer.content is None else as_text(answer.content)


def _calls(answer: Answer) -> list[Json]:
    functions = [{"name": call.name, "arguments": as_text(call.arguments)} for call in answer.tool_calls]
    return [{"id": f"call_{uuid.uuid4().hex[:24]}", "type": "function", "function": each} for each in functions]


def _ending(answer: Answer) -> str:
    return "tool_calls" if answer.tool_calls else "stop"


def _words(text: str) -> list[str]:
    return re.findall(r"\S+\s*|\s+", text)


def _usage(request: Request, answer: Answer) -> Json:
    """Return the token counts of a request and its answer. Each word counts as one token."""
    asked, said = len(_words(json.dumps(request.messages))), len(_words(_content(answer) or ""))
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
