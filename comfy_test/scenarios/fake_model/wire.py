"""An answer in the shape of OpenAI's chat completions: whole, or as the chunks of a stream."""

from __future__ import annotations

import json
import re
import time
import uuid
from collections.abc import Iterator

from comfy_test.scenarios.fake_model.answers import Answer, Json, Request, as_text


def completion(request: Request, answer: Answer) -> Json:
    calls = _calls(answer)
    message = {"role": "assistant", "content": _content(answer), **({"tool_calls": calls} if calls else {})}
    choice = {"index": 0, "message": message, "finish_reason": _ending(answer)}
    return {**_heading(request, "chat.completion"), "choices": [choice], "usage": _usage(request, answer)}


def chunks(request: Request, answer: Answer) -> Iterator[Json]:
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
    """Words stand for tokens."""
    asked, said = len(_words(json.dumps(request.messages))), len(_words(_content(answer) or ""))
    return {"prompt_tokens": asked, "completion_tokens": said, "total_tokens": asked + said}
