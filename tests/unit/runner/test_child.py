import os
import sys
from unittest.mock import Mock

import pytest

from comfy_test.outage import cut_download_line
from comfy_test.runner.child import Child


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("print('checking\\n'); sys.exit('no CUDA')", "no CUDA | checking"),
        ("print('a warning', file=sys.stderr); time.sleep(2); print('no CUDA')", "no CUDA"),
        ("", ""),
    ],
)
def test_last_words_are_the_same_whichever_pipe_is_read_first(tmp_path, script, words):
    child = Child([sys.executable, "-uc", f"import sys, time; {script}"], tmp_path, os.environ, Mock(), "install")
    child.wait(60)

    assert child.last_words == words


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
