"""Usage: python -m comfy_test.scenarios.worker, with a supervisor on standard input and output."""

import os
import sys

from comfy_test.scenarios.model.protocol import Reply, WorkerConfig
from comfy_test.scenarios.worker.connection import Connection, answering
from comfy_test.scenarios.worker.handlers import CallHandler

line = Connection()
worker_config = WorkerConfig.model_validate_json(line.hear())
os.chdir(worker_config.folder)
sys.path.insert(0, worker_config.folder)
handler = CallHandler(worker_config, line)
with answering(line):
    if worker_config.collect:
        from comfy_test.scenarios.worker.plugin import serve_in_pytest

        serve_in_pytest(handler)
    else:
        line.say(Reply(kind="done", value=[]))
        handler.serve()
