from pathlib import Path

from comfy_test.runner.observations import Observations, PromptSeen, Signal, of_prompt


def test_a_line_that_is_finished_while_it_is_read_is_read_whole_later(tmp_path, monkeypatch):
    file, line = tmp_path / "probe", b'{"kind": "answered"}\n'
    file.write_bytes(line)
    observations, real_open = Observations(file), Path.open

    class Growing(list):
        __enter__, __exit__, seek = lambda self: self, lambda *_: None, lambda *_: None

    monkeypatch.setattr(Path, "open", lambda *_: Growing([line[:5], line[5:]]))
    assert observations.since() == []
    monkeypatch.setattr(Path, "open", real_open)
    assert observations.since() == [Signal(kind="answered")]


def test_what_another_prompt_does_is_left_out():
    ours, theirs = Signal(kind="answered"), Signal(kind="cache_cleared")
    started = {name: PromptSeen(kind="prompt_started", prompt_id=name) for name in "ab"}
    seen = [started["a"], PromptSeen(kind="prompt_queued", prompt_id="b"), ours, started["b"], theirs]

    assert of_prompt(seen, "a") == ([ours], {"b"})
