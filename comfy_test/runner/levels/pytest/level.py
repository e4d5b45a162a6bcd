"""The level `pytest`, which installs the test dependencies and runs the pack's own tests on the pack's Python."""

from __future__ import annotations

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict
from pathlib import Path

from comfy_test.analysis.own_tests import files_with_tests, has_pytest_config, packages_for_tests, paths_to_collect
from comfy_test.comfyui.model_families import model_families
from comfy_test.errors import BrokenError
from comfy_test.model.workflow import Json
from comfy_test.outage import outage_line
from comfy_test.runner.levels.install.restore import set_packages
from comfy_test.runner.levels.network import cut
from comfy_test.runner.levels.pytest.results import PytestExit, conclude, has_failure
from comfy_test.runner.plugins import plugin
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.targets.pins import TORCH_PACKAGES, Pins, requirements_file
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.simulated_gpu.control import on_the_cpu
from comfy_test.runner.workflows.stand_ins.recipes import Model

_LAUNCHER = Path(__file__).with_name("inside") / "launch.py"


def run(context: LevelContext) -> str:
    """Run the pack's tests, emit the result of each, and report those that fail."""
    session, runtime, job = context.session, context.runtime, context.session.job
    files = files_with_tests(session.source, job.pack.submodules)
    if not (files or job.config.pytest.args):
        raise Skipped("the pack has no file named test_*.py or *_test.py that has a test")
    workflows = _prepared_workflows(context)
    runtime.stop()
    for path in job.pack.withheld:  # The Registry's archive often leaves the tests out.
        (session.installed / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(session.source.root / path, session.installed / path, follow_symlinks=False)
    if not has_pytest_config(session.source):
        (session.installed / "pytest.ini").write_text("[pytest]\n", "utf-8")
    # The tests may call a paid service, so they get the network and the secrets only if the user named this level.
    is_asked = "pytest" not in job.unnamed_levels
    with (
        _test_packages(session),
        nullcontext() if is_asked else cut(session) as still_open,
        runtime.using(runtime.server_options.extended({}, plugin("stand_in_models"))),
    ):
        if still_open:
            raise Skipped(f"the tests may call paid services, and {still_open}", "Name `pytest` in --levels.")
        hidden = {} if is_asked else {**dict.fromkeys(job.secrets), "HF_HUB_OFFLINE": "1"}
        arguments = list(job.config.pytest.args) or paths_to_collect(session.source, files)
        ending = _run_pytest(context, arguments, workflows, hidden)
        on_cpu = None
        if runtime.server_options.simulates_gpu and has_failure(ending):
            session.events.step("Trying the tests again without the simulated GPU")
            with on_the_cpu(runtime):
                on_cpu = _run_pytest(context, arguments, workflows, hidden)
    return conclude(session, ending, on_cpu)


@contextmanager
def _test_packages(session: Session) -> Iterator[None]:
    """Install pytest and the pack's test requirements, and restore the previous packages after the block."""
    target, before, declared = session.target, session.target.packages(), packages_for_tests(session.source)
    if session.job.offline:
        if "pytest" not in before:
            raise Skipped("pytest can't be installed under --network none", "Run again without --network none.")
        yield
        return
    session.events.step("Installing the tests' dependencies")
    pins = target.pins
    target.pins = Pins()  # A replay's lock does not have these packages.
    kept = requirements_file([f"{name}=={before[name]}" for name in TORCH_PACKAGES if name in before])
    try:
        outcome = target.install(["pytest", *declared, "-c", kept], session.installed)
        if outcome.exit_code != 0:
            if outage := outage_line(outcome.output):
                if "pytest" in session.job.unnamed_levels:
                    raise Skipped(f"the package index can't be reached: {outage}", "Check the network.")
                raise BrokenError(f"The tests' dependencies can't be downloaded: {outage}")
            message = f"The tests' dependencies don't install: {' '.join(['pytest', *declared])}."
            hint = "Declare what the tests need in an extra or a dependency group named `test`."
            session.report(Evidence("pytest-not-collected", message, hint, detail=outcome.ending))
            raise Skipped("the tests' dependencies don't install")
        yield
    finally:
        set_packages(target, before)
        target.pins = pins


def _prepared_workflows(context: LevelContext) -> Json:
    """Return what `comfyui.run_workflow` needs to run each workflow, keyed by both its name and its path.

    The result is empty if no Python file of the pack mentions `run_workflow`.
    """
    session = context.session
    code = (path for path in session.source.scanned if path.endswith(".py"))
    if not any("run_workflow" in session.source.text(path) for path in code):
        return {}
    found = {}
    for workflow in session.job.workflows:
        prepared = context.preparer.prepared(workflow)
        found[workflow.name] = found[workflow.file] = {
            "prompt": prepared.prompt,
            "graph": workflow.graph if workflow.shape == "editor" else None,
            "offer": prepared.offer and asdict(prepared.offer),
            "obstacle": prepared.obstacle,
            "is_at_fault": prepared.judged or bool(prepared.evidence),
        }
    return found


def _run_pytest(
    context: LevelContext, arguments: list[str], workflows: Json, hidden: dict[str, str | None]
) -> PytestExit:
    session, job, target = context.session, context.session.job, context.session.target
    device = "simulated" if context.runtime.server_options.simulates_gpu else "real"
    setup, records = (Path(job.places.work, name) for name in ("pytest-setup.json", f"pytest-{device}.jsonl"))
    records.write_bytes(b"")
    [stand_ins] = plugin("stand_in_models")
    document = {
        "comfyui": target.inside(job.places.comfyui),
        "comfyui_arguments": context.runtime.server_options.arguments,
        "records": target.inside(records),
        "seed": job.seed,
        "workflows": workflows,
        "stand_ins": target.inside(job.places.custom_nodes / stand_ins),
        "checkpoints": {family: asdict(Model.usual(family).checkpoint()) for family in model_families().families},
    }
    setup.write_text(json.dumps(document), "utf-8")
    session.events.step("Running the pack's tests")
    command = [target.python, *target.python_options, str(_LAUNCHER), str(setup), *arguments]
    variables = {**context.runtime.server_options.variables, **hidden}
    child = target.start(command, session.installed, "pytest", {"PYTHONHASHSEED": str(job.seed)}, variables)
    return PytestExit(child.wait(job.config.pytest.seconds), records, child.lines)
