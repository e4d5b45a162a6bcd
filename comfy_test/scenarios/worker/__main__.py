"""Starts a worker, which talks to its supervisor on standard input and output.

Usage: python -m comfy_test.scenarios.worker
"""

import os
import sys

from comfy_test.scenarios.model.protocol import Reply, WorkerConfig
from comfy_test.scenarios.worker.connection import Connection, answering
from comfy_test.scenarios.worker.handlers import CallHandler

connection = Connection()
worker_config = WorkerConfig.model_validate_json(connection.receive())
os.chdir(worker_config.folder)
sys.path.insert(0, worker_config.folder)
handler = CallHandler(worker_config, connection)
with answering(connection):
    if worker_config.collect:
        from comfy_test.scenarios.worker.plugin import serve_in_pytest

        serve_in_pytest(handler)
    else:
        connection.send(Reply(kind="done", value=[]))
        handler.serve()
