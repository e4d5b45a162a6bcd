"""Runs a workflow again without the simulated GPU, to find out whether the GPU caused its fault."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

from comfy_test.errors import ServerError, TestTimeoutError, WorkflowError
from comfy_test.model.workflow import Workflow
from comfy_test.runner.diagnosis.simulation import USE_A_REAL_GPU, broken_rule
from comfy_test.runner.observations import NodeFailed, failure_in
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.verdict.policy import ruling_on
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.outcomes import PromptOutcome
from comfy_test.runner.workflows.simulated_gpu.evidence import failure_evidence, output_evidence, with_control
from comfy_test.runner.workflows.simulated_gpu.records import OnDevice
from comfy_test.runner.workflows.stand_ins.offer import offered
from comfy_test.runner.workflows.submit import extra_data_of


@contextmanager
def on_the_cpu(runtime: Runtime) -> Iterator[None]:
    """Within the block, use a ComfyUI with no simulated GPU. It is started when it is first needed."""
    with runtime.using(runtime.server_options.simulating(False), replace(runtime.page_options, preload=False)):
        yield


@contextmanager
def controlled_on_cpu(
    context: LevelContext,
    workflow: Workflow,
    outcome: PromptOutcome,
    failure: NodeFailed | None,
    left: Sequence[OnDevice],
) -> Iterator[PromptOutcome]:
    """Yield a run's outcome, after checking on the CPU each fault that the simulated GPU may have caused.

    If that check was needed, ComfyUI stays on the CPU within the block, so that further controls run there too. Where
    no GPU is simulated, the outcome is yielded unchanged.
    """
    if not context.runtime.server_options.simulates_gpu:
        yield outcome
        return
    # 16-bit arithmetic overflows differently on the CPU and on a GPU, so a NaN here may not happen on a real GPU.
    evidence = tuple(replace(each, doubtful=True) if each.code == "nan-output" else each for each in outcome.evidence)
    stop, prompt = outcome.stop, context.preparer.prepared(workflow).prompt
    outputs = list(output_evidence(context, prompt, left, f"in {workflow.file}"))
    if (stop and stop.need) or not (stop or any(ruling_on(each) != "note" for each in outputs)):
        yield PromptOutcome((*evidence, *(() if stop else outputs)), stop)
        return
    with on_the_cpu(context.runtime):
        has_passed, again = _run(context, workflow)
        if stop and failure and (has_passed or broken_rule(failure.error)):
            stop = with_control(failure_evidence(context, prompt, failure, f"in {workflow.file}", outputs), has_passed)
        elif stop and has_passed:
            need = f"a real GPU, as it finishes on the CPU and not on the simulated one: {stop.message.rstrip('.')}"
            stop = replace(stop, need=need, hint=USE_A_REAL_GPU)
        elif stop and failure and _place(failure) != (again and _place(again)):
            stop = replace(stop, doubtful=not stop.certain)
        rest = [with_control(each, has_passed) for each in outputs if not (stop and stop.cause == each.cause)]
        yield PromptOutcome((*evidence, *rest), stop)


def _run(context: LevelContext, workflow: Workflow) -> tuple[bool, NodeFailed | None]:
    """Run the workflow. Return whether it passed, and the exception if one ended it."""
    session, runtime, prepared = context.session, context.runtime, context.preparer.prepared(workflow)
    session.events.step(f"Trying {workflow.name} again without the simulated GPU")
    server, job = runtime.server(), session.job
    seconds = job.config.stand_ins.seconds if prepared.offer else job.limits.workflow_seconds
    server.seed(job.seed)
    try:
        with offered(runtime, prepared.offer):
            error = server.api.execute_workflow(prepared.prompt, seconds, extra=extra_data_of(workflow)).error
    except (WorkflowError, ServerError, TestTimeoutError):
        runtime.stop()
        return False, None
    finally:
        server.take_logged()  # What the pack logs in a control says nothing about the workflow.
    return not error, failure_in(server.observations.since(), error) if error else None


def _place(failure: NodeFailed) -> object:
    return failure.node_id, failure.error.type
