"""The real courier's output, spoilt on its way as a runtime or a proxy may spoil it."""

import hashlib
import io
import os
import subprocess
import sys
import tarfile
from unittest import mock

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from websocket import ABNF

from comfy_test.executors.kubernetes.api import DroppedError
from comfy_test.executors.kubernetes.channel import Channel
from comfy_test.executors.kubernetes.manifest import program

CONTENT = os.urandom(600_000)


def courier(*words, sent=b""):
    command = [sys.executable, *program("transfer")[1:], *map(str, words)]
    return subprocess.run(command, input=sent, capture_output=True, check=True).stdout


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    (file := tmp_path_factory.mktemp("outbox") / "a.bin").write_bytes(CONTENT)
    return courier("get", file)


def received(stream, piece=32_768):
    frames = [(ABNF.OPCODE_BINARY, b"\1" + stream[at : at + piece]) for at in range(0, len(stream), piece)]
    socket = mock.Mock(recv_data=mock.Mock(side_effect=[*frames, (ABNF.OPCODE_CLOSE, b"")]))
    Channel(socket, lambda: None).receive(into := io.BytesIO())
    return into.getvalue()


@pytest.mark.parametrize("piece", [1021, 10**7])
def test_a_whole_stream_gives_the_file_however_it_is_cut_up(whole, piece):
    with tarfile.open(fileobj=io.BytesIO(received(whole, piece))) as archive:
        assert archive.extractfile("a.bin").read() == CONTENT


@settings(derandomize=True, max_examples=30, deadline=None, database=None)
@given(st.integers(1, 600_000))
def test_a_lost_tail_is_noticed(whole, lost):
    with pytest.raises(DroppedError):
        received(whole[:-lost])


def test_a_changed_byte_is_noticed(whole):
    with pytest.raises(DroppedError, match="hash"):
        received(whole[:5000] + bytes([whole[5000] ^ 1]) + whole[5001:])


def test_an_upload_that_lost_its_tail_unpacks_nothing(whole, tmp_path):
    archive = received(whole)
    digest = hashlib.sha256(archive).hexdigest()

    answer = received(courier("put", tmp_path, len(archive), digest, sent=archive[:-512]))

    assert (answer != digest.encode(), list(tmp_path.iterdir())) == (True, [])


def test_nothing_in_the_programs_is_a_variable_to_kubernetes():
    assert "$" not in "".join((*program("init"), *program("transfer")))
