"""The official client against `comfy-test scenario fake-model`."""

import datetime
import json
from contextlib import closing
from typing import Literal

import jsonschema
import openai
import pydantic
import pytest
import requests

from comfy_test.errors import ConfigError
from comfy_test.scenarios.fake_model.remote import FakeModel
from tests.scenarios.harness import Bench

HELLO = {"model": "any", "messages": [{"role": "user", "content": "Hello"}]}


class Colour(pydantic.BaseModel):
    name: str = pydantic.Field(min_length=3, max_length=12)
    share: float = pydantic.Field(gt=0, lt=1)


class Palette(pydantic.BaseModel):
    colours: list[Colour]
    mood: Literal["warm", "cold"]
    made: datetime.date
    count: int
    variants: list["Palette"]
    note: str | None


@pytest.fixture(scope="module")
def url(tmp_path_factory):
    with closing(Bench(folder := tmp_path_factory.mktemp("fake"), "lane")) as bench:
        (folder / "script.json").write_text('\ufeff["From the file"]', "utf-8")
        url = bench.start("fake-model", "--port", 0, "--seed", 1, "--script", folder / "script.json").stdout.readline()
        first = requests.post(f"{url.strip()}/chat/completions", json=HELLO, timeout=60).json()
        assert first["choices"][0]["message"]["content"] == "From the file"
        yield url.strip()


@pytest.fixture
def chat(url):
    with openai.OpenAI(base_url=url, api_key="none", max_retries=0) as client:
        assert [model.id for model in client.models.list()] == ["fake"]
        yield client.chat.completions


def test_plain_and_streamed(chat):
    plain = chat.create(**HELLO)
    chunks = list(chat.create(**HELLO, stream=True, stream_options={"include_usage": True}))

    assert len(plain.choices[0].message.content.split()) == plain.usage.completion_tokens == 8
    assert len("".join(chunk.choices[0].delta.content or "" for chunk in chunks[:-1]).split()) == 8
    assert (chunks[-2].choices[0].finish_reason, chunks[-1].usage.completion_tokens) == ("stop", 8)


def test_a_json_schema_gets_a_value_of_it(chat):
    whole = chat.parse(**HELLO, response_format=Palette).choices[0].message.parsed
    with chat.stream(**HELLO, response_format=Palette) as stream:
        streamed = stream.get_final_completion().choices[0].message.parsed

    assert whole != streamed
    assert all(colour.name.replace(" ", "").isalpha() for colour in whole.colours + streamed.colours)
    assert len(whole.colours) == len(whole.variants) == 2
    assert json.loads(chat.create(**HELLO, response_format={"type": "json_object"}).choices[0].message.content)


@pytest.mark.parametrize(
    "schema",
    [
        {"type": "string", "pattern": "^#[0-9a-f]{6}$"},
        {"type": "array", "prefixItems": [{"type": "integer"}, {"const": "a"}], "minItems": 2},
        {"type": "object", "required": ["unlisted"]},
        {"allOf": [{"type": "integer"}, {"minimum": 500}]},
        {"type": "object", "properties": {"type": {"type": ["string", "null"]}, "$ref": {"type": "boolean"}}},
    ],
)
def test_other_schemas(chat, schema):
    wanted = {"type": "json_schema", "json_schema": {"name": "it", "schema": schema}}

    jsonschema.validate(json.loads(chat.create(**HELLO, response_format=wanted).choices[0].message.content), schema)


def test_a_tool_is_called_once_and_then_the_model_answers(chat):
    tools = [openai.pydantic_function_tool(Colour), openai.pydantic_function_tool(Palette)]
    choice = chat.parse(**HELLO, tools=tools).choices[0]
    [call] = choice.message.tool_calls
    result = {"role": "tool", "tool_call_id": call.id, "content": "done"}
    after = chat.create(model="any", messages=[*HELLO["messages"], choice.message, result], tools=tools).choices[0]
    with chat.stream(**HELLO, tools=tools, tool_choice={"type": "function", "function": {"name": "Palette"}}) as stream:
        [named] = stream.get_final_completion().choices[0].message.tool_calls

    assert (choice.finish_reason, after.finish_reason) == ("tool_calls", "stop")
    assert isinstance(call.function.parsed_arguments, Colour)
    assert isinstance(named.function.parsed_arguments, Palette)


def test_a_script_is_played_exactly(chat, url):
    text = " two  spaces\nand 日本 "
    FakeModel(url).play(text, {"tool_calls": [{"name": "f", "arguments": {"a": 1}}]}, {"status": 429}, {"stall": True})

    assert "".join(chunk.choices[0].delta.content or "" for chunk in chat.create(**HELLO, stream=True)) == text
    assert chat.create(**HELLO).choices[0].message.tool_calls[0].function.arguments == '{"a": 1}'
    with pytest.raises(openai.RateLimitError):
        chat.create(**HELLO)
    with pytest.raises(requests.RequestException, match="timed out"):
        requests.post(f"{url}/chat/completions", json=HELLO | {"stream": True}, timeout=0.3)


@pytest.mark.parametrize(
    ("request_", "cause"),
    [
        ({"messages": []}, "messages"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"type": "nothing"}}}}, "not valid"),
        ({"response_format": {"type": "json_schema", "json_schema": {"schema": {"$ref": "a.json"}}}}, "not in it"),
        ({"tools": [{"function": {}}]}, "malformed"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(chat, request_, cause):
    with pytest.raises(openai.BadRequestError, match=cause):
        chat.create(**HELLO | request_)


def test_a_bad_script_is_refused_and_a_page_can_play_none(url):
    with pytest.raises(ConfigError, match="Did you mean 'content'"):
        FakeModel(url).play({"contents": "x"})
    assert requests.post(f"{url}/script", json=["x"], headers={"Origin": "null"}, timeout=60).status_code == 404
