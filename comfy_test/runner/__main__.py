"""Starts the runner, as `python -m comfy_test.runner JOB_FILE`."""

import sys
from pathlib import Path

from comfy_test.model.job import Job
from comfy_test.runner.hold import hold
from comfy_test.runner.limits import limit_disk
from comfy_test.runner.process.events import Events
from comfy_test.runner.process.self_protection import protect_runner
from comfy_test.runner.run_levels import run_levels
from comfy_test.runner.server.attached.runtime import runtime_for
from comfy_test.runner.server.read_ahead import read_ahead
from comfy_test.runner.session import Session
from comfy_test.runner.targets.download_cache import tidy_download_cache


def main(job_file: Path) -> None:
    """Read the job and delete its file, run the levels, and then wait for the host to collect the results."""
    protect_runner()
    job = Job.model_validate_json(job_file.read_bytes())
    job_file.unlink()
    if "registration" in job.levels:
        read_ahead(Path(job.places.boot_bytecode))
    Path(job.places.work).mkdir(parents=True, exist_ok=True)
    with Path(job.places.events).open("x", encoding="utf-8", newline="") as file:
        session = Session(job, Events(file, job.limits.log_lines, job.limits.log_bytes, job.signing_key))
        limit_disk(session)
        with runtime_for(session) as runtime:
            run_levels(session, runtime)
            tidy_download_cache(session.job, session.target)
            hold(session, runtime)


main(Path(sys.argv[1]))
