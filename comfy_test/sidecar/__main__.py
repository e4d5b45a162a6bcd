"""Starts the sidecar, as `python -m comfy_test.sidecar JOB_FILE`."""

import asyncio
import sys
from pathlib import Path

from comfy_test.model.job import SidecarJob
from comfy_test.sidecar.service import serve

asyncio.run(serve(SidecarJob.model_validate_json(Path(sys.argv[1]).read_bytes())))
