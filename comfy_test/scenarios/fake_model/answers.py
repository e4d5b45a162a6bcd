"""Chooses the fake model's answers: the next one of a script, or else a generated one that fits the request."""

from __future__ import annotations

import json
import random
import threading
from collections import deque
from collections.abc import Iterable
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, JsonValue, TypeAdapter, ValidationError

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.model.base import Data
from comfy_test.model.config import Table
from comfy_test.scenarios.fake_model.values import phrase, value_of

Json = dict[str, Any]


class ToolCall(Table):
    """A call of a tool that the fake model makes."""

    name: str
    arguments: JsonValue = {}  # noqa: RUF012 - pydantic copies defaults.


class Answer(Table):
    """One answer of the fake model, and how to send it."""

    content: JsonValue = None
    """The answer's content. A value that is not text is sent as JSON."""
    tool_calls: tuple[ToolCall, ...] = ()
    status: int = Field(default=200, ge=200, le=599)
    """The HTTP status. Any status but 200 sends an error, with the content as its message."""
    seconds_per_word: float = Field(default=0, ge=0, le=600)
    stall: bool = False
    """If true, a stream sends its words and then never ends."""


class Request(Data):
    """The fields of a chat completion request that the fake model reads."""

    model: str = "fake"
    messages: list[Json] = Field(min_length=1)
    stream: bool | None = None
    stream_options: Json | None = None
    response_format: Json | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None


_Line = Annotated[Answer, BeforeValidator(lambda line: {"content": line} if isinstance(line, str) else line)]


def script_in(text: bytes) -> list[Answer]:
    """Parse a script, which is a JSON list of texts or answers. Raise ConfigError if it is not valid."""
    try:
        return TypeAdapter(list[_Line]).validate_python(json.loads(text))
    except ValidationError as error:
        raise ConfigError(f"A script is a list of texts or answers. {fault_in(error)}") from None
    except ValueError as error:
        raise ConfigError(f"A script is a JSON list, and this is not JSON: {error}.") from None


def fault_in(error: ValidationError) -> str:
    """Describe the first error of a failed validation, with its location."""
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}{': ' if first['loc'] else ''}{first['msg']}."


def as_text(value: JsonValue) -> str:
    """Return a text unchanged, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Model:
    """The source of the fake model's answers. It is safe to use from several threads."""

    def __init__(self, script: Iterable[Answer] = (), seed: int | None = None) -> None:
        self._script, self._rng, self._lock = deque(script), random.Random(seed), threading.Lock()

    def play(self, script: Iterable[Answer]) -> None:
        """Replace the rest of the current script with a new script."""
        with self._lock:
            self._script = deque(script)

    def answer(self, request: Request) -> Answer:
        """Return the script's next answer, or generate one for the request if the script is empty."""
        with self._lock:
            return self._script.popleft() if self._script else self._made_up(request)

    def _made_up(self, request: Request) -> Answer:
        if tool := _tool_to_call(request):
            arguments = value_of(tool.get("parameters") or {"type": "object"}, self._rng)
            return Answer(tool_calls=(ToolCall(name=tool["name"], arguments=arguments),))
        wanted = request.response_format or {}
        if schema := wanted.get("json_schema", wanted).get("schema"):
            return Answer(content=json.dumps(value_of(schema, self._rng), ensure_ascii=False))
        text = f"{phrase(self._rng, 8)}."
        return Answer(content={"answer": text} if str(wanted.get("type")).startswith("json") else text)


def _tool_to_call(request: Request) -> Json | None:
    """Return the tool to call for a request, or None to answer with text.

    Unless the request chooses, the model calls the first tool once and then answers, so that an agent's loop ends.
    """
    tools = {tool["function"]["name"]: tool["function"] for tool in request.tools or () if "function" in tool}
    if isinstance(request.tool_choice, dict) and (named := request.tool_choice.get("function")):
        if named["name"] not in tools:
            raise unknown_name("tool", named["name"], tools)
        return dict(tools[named["name"]])
    has_result = request.messages[-1].get("role") == "tool"
    declines = request.tool_choice == "none" or (has_result and request.tool_choice != "required")
    return None if declines else next(iter(tools.values()), None)
