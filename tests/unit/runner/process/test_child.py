import os
import socket
import sys
from unittest.mock import Mock

import pytest

from comfy_test.outage import cut_download_line
from comfy_test.runner.process.child import Child, spawn
from comfy_test.runner.process.waiting import wait_until


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print('checking\\n'); sys.exit('no CUDA')", "no CUDA | checking"),
        ("print('a warning', file=sys.stderr); time.sleep(2); print('no CUDA')", "no CUDA"),
        ("", ""),
    ],
)
def test_last_words_are_the_same_whichever_pipe_is_read_first(tmp_path, script, words):
    child = Child(
        spawn([sys.executable, "-uc", f"import sys, time; {script}"], tmp_path, os.environ), Mock(), "install"
    )
    child.wait(60)

    assert child.last_line == words


def test_the_port_of_a_server_that_it_started_is_free_once_it_is_ended(tmp_path):
    """A process gives back its memory before its sockets."""
    server = (
        "import socket, time; held = b'x' * 2**29; door = socket.create_server(('127.0.0.1', 0)); "
        "open('port', 'w').write(f'{door.getsockname()[1]}.'); time.sleep(600)"
    )
    app = "import subprocess as s, sys; s.run([sys.executable, '-c', sys.argv[1]], stdout=s.DEVNULL, stderr=s.DEVNULL)"
    child, port = (
        Child(spawn([sys.executable, "-c", app, server], tmp_path, os.environ), Mock(), "tool"),
        tmp_path / "port",
    )
    assert wait_until(lambda: port.exists() and port.read_text(), 60)

    child.end()

    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(port.read_text()[:-1]))).close()


@pytest.mark.parametrize(
    ("line", "is_cut"),
    [
        ("error: incomplete-download", True),
        ("  ╰─▶ end of file before message length reached", True),
        ("http.client.IncompleteRead: IncompleteRead(5 bytes read, 5 more expected)", True),
        ("urllib.error.ContentTooShortError: <urlopen error retrieval incomplete: got only 5 out of 10 bytes>", True),
        ("  WARNING: Retrying after connection broken by 'IncompleteRead(5 bytes read)'", False),
        ("ConnectionRefusedError: [Errno 111] Connection refused", False),
    ],
)
def test_a_download_that_was_cut_off_is_told_from_a_dead_server_and_from_a_retry(line, is_cut):
    assert cut_download_line(f"before\n{line}\nafter") == (line.strip() if is_cut else None)
