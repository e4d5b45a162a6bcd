"""What the fake model says: the next of a script, or else something that fits the request."""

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
    name: str
    arguments: JsonValue = {}  # noqa: RUF012 - pydantic copies defaults.


class Answer(Table):
    content: JsonValue = None
    """What is not text is sent as JSON."""
    tool_calls: tuple[ToolCall, ...] = ()
    status: int = Field(default=200, ge=200, le=599)
    """Any other than 200 makes an error of it, with the content as its message."""
    seconds_per_word: float = Field(default=0, ge=0, le=600)
    stall: bool = False
    """A stream then sends its words, and never ends."""


class Request(Data):
    model: str = "fake"
    messages: list[Json] = Field(min_length=1)
    stream: bool | None = None
    stream_options: Json | None = None
    response_format: Json | None = None
    tools: list[Json] | None = None
    tool_choice: str | Json | None = None


_Line = Annotated[Answer, BeforeValidator(lambda line: {"content": line} if isinstance(line, str) else line)]


def script_in(text: bytes) -> list[Answer]:
    try:
        return TypeAdapter(list[_Line]).validate_python(json.loads(text))
    except ValidationError as error:
        raise ConfigError(f"A script is a list of texts or answers. {fault_in(error)}") from None
    except ValueError as error:
        raise ConfigError(f"A script is a JSON list, and this is not JSON: {error}.") from None


def fault_in(error: ValidationError) -> str:
    first = error.errors()[0]
    return f"{'.'.join(map(str, first['loc']))}{': ' * bool(first['loc'])}{first['msg']}."


def as_text(value: JsonValue) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


class Model:
    def __init__(self, script: Iterable[Answer] = (), seed: int | None = None) -> None:
        self._script, self._dice, self._turn = deque(script), random.Random(seed), threading.Lock()

    def play(self, script: Iterable[Answer]) -> None:
        """In place of what is left of the last script."""
        with self._turn:
            self._script = deque(script)

    def answer(self, request: Request) -> Answer:
        with self._turn:
            return self._script.popleft() if self._script else self._made_up(request)

    def _made_up(self, request: Request) -> Answer:
        if tool := _tool_to_call(request):
            arguments = value_of(tool.get("parameters") or {"type": "object"}, self._dice)
            return Answer(tool_calls=(ToolCall(name=tool["name"], arguments=arguments),))
        wanted = request.response_format or {}
        if schema := wanted.get("json_schema", wanted).get("schema"):
            return Answer(content=json.dumps(value_of(schema, self._dice), ensure_ascii=False))
        text = f"{phrase(self._dice, 8)}."
        return Answer(content={"answer": text} if str(wanted.get("type")).startswith("json") else text)


def _tool_to_call(request: Request) -> Json | None:
    """Left to itself, it calls the first tool once and then answers, so that an agent's loop ends."""
    tools = {tool["function"]["name"]: tool["function"] for tool in request.tools or () if "function" in tool}
    if isinstance(request.tool_choice, dict) and (named := request.tool_choice.get("function")):
        if named["name"] not in tools:
            raise unknown_name("tool", named["name"], tools)
        return dict(tools[named["name"]])
    has_result = request.messages[-1].get("role") == "tool"
    declines = request.tool_choice == "none" or (has_result and request.tool_choice != "required")
    return None if declines else next(iter(tools.values()), None)
