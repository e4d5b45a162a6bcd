"""Usage: python -m comfy_test.scenarios.worker, with a supervisor on standard input and output."""

import os
import sys

from comfy_test.scenarios.model.talk import Brief, Reply
from comfy_test.scenarios.worker.desk import Desk
from comfy_test.scenarios.worker.line import Line, answering

line = Line()
brief = Brief.model_validate_json(line.hear())
os.chdir(brief.folder)
sys.path.insert(0, brief.folder)
desk = Desk(brief, line)
with answering(line):
    if brief.collect:
        from comfy_test.scenarios.worker.plugin import serve_in_pytest

        serve_in_pytest(desk)
    else:
        line.say(Reply(kind="done", value=[]))
        desk.serve()
