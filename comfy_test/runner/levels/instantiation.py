"""The level `instantiation`, which constructs each node in the running server and checks its definition."""

from __future__ import annotations

from dataclasses import replace

from comfy_test.model.codes import Code
from comfy_test.model.finding import listed
from comfy_test.runner.diagnosis.failures import evidence_of, is_lost_connection
from comfy_test.runner.diagnosis.simulation import USE_A_REAL_GPU, broken_rule
from comfy_test.runner.observations import Examining, Failure, NodeFault, NodeRaised
from comfy_test.runner.server.crashes import explain_end, explain_hang
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.verdict.evidence import Effect, Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.simulated_gpu.control import on_the_cpu

_FAULTS: dict[str, tuple[Code, Effect | None, str]] = {
    "function-missing": ("function-missing", None, "FUNCTION must name a method that takes each input by its name."),
    "optional-refused": ("function-missing", "tolerated", "The method must take each optional input by its name too."),
    "only-raises": (
        "function-missing",
        "tolerated",
        "The method is meant to raise, but users get a TypeError instead of its message. Make it accept each input.",
    ),
    "definition-invalid": ("definition-invalid", None, 'A tuple of one needs its comma: ("IMAGE",).'),
    "default-out-of-range": (
        "default-out-of-range",
        None,
        "A freshly added node can't be queued. Change the default or the limit.",
    ),
    "is-changed-signature": (
        "is-changed-signature",
        None,
        "IS_CHANGED raises, so the node is never cached. Make it a @classmethod that takes each input, or **kwargs.",
    ),
}


def run(context: LevelContext) -> None:
    """Have the probe construct and check each node. After a crash or a hang, restart the server and continue."""
    session, runtime = context.session, context.runtime
    if not (waiting := runtime.nodes):
        raise Skipped("the pack has no node")
    stubs = [name for name in session.job.cuda_packages if not session.target.can_import(name)]
    if stubs:
        message = f"Constructors ran with empty modules in place of {listed(stubs)}."
        session.report(Evidence("cuda-packages-stubbed", message, "A CUDA lane tests the real ones."))
    while waiting:
        server = runtime.server()
        seen, answered = server.examine("nodes", waiting, stubs)
        failed = [each for each in seen if isinstance(each, NodeRaised)]
        excused = _only_on_the_simulated_gpu(context, failed, stubs) if answered else set()
        raised = [_raised(session, each, each.node in excused) for each in failed]
        session.report_all([*raised, *(_fault(session, each) for each in seen if isinstance(each, NodeFault))])
        if answered:
            return
        node = next((observed.node for observed in reversed(seen) if isinstance(observed, Examining)), waiting[0])
        if not server.has_ended:
            what = f"Constructing {node} did not end in {session.job.limits.constructors_seconds} s"
            session.report(explain_hang(session, server, "constructor-failed", what, node))
        else:
            session.report(explain_end(session, server, f"while {node} was constructed", node))
        runtime.stop()
        waiting = waiting[waiting.index(node) + 1 :]


def _fault(session: Session, fault: NodeFault) -> Evidence:
    code, effect, hint = _FAULTS[fault.code]
    cause = (fault.file or fault.node, fault.line, fault.text)
    message = f"{fault.node} {fault.text}."
    return Evidence(code, message, hint, node=fault.node, cause=cause, effect=effect, **session.location(fault))


def _only_on_the_simulated_gpu(context: LevelContext, failed: list[NodeRaised], stubs: list[str]) -> set[str]:
    """Return the failed nodes that broke no rule of CUDA, and whose constructor works without the simulated GPU."""
    nodes = [each.node for each in failed if not broken_rule(each.error)]
    if not (nodes and context.runtime.server_options.simulates_gpu):
        return set()
    with on_the_cpu(context.runtime):
        seen, answered = context.runtime.server().examine("nodes", nodes, stubs)
    return set(nodes) - {each.node for each in seen if isinstance(each, NodeRaised)} if answered else set()


def _raised(session: Session, raised: NodeRaised, is_excused: bool) -> Evidence:
    hint = "ComfyUI calls the class with no arguments before it runs the node. Fix its __init__."
    failure = Failure(error=raised.error, node=raised.node)
    found = evidence_of(session, failure, f"{raised.node} can't be constructed", ("constructor-failed", hint))
    found = replace(found, code="core-import-moved") if found.code == "core-call-moved" else found
    if is_excused and not found.certain:
        return replace(found, code="simulation-not-run", need=None, effect="harmless", hint=USE_A_REAL_GPU)
    if found.code == "cuda-assumed" and found.need:
        return replace(found, need=None, effect="harmless")
    if found.need and is_lost_connection(raised.error):  # A user's machine reaches that server.
        return replace(found, need=None, effect="harmless", hint="The node connects to a server as it is constructed.")
    # A node raises an ImportError of its own to say what it needs, such as another pack.
    if found.need or (found.refusal and raised.error.type == "ImportError" and found.code == "constructor-failed"):
        hint = "The node needs something that a clean ComfyUI lacks. Document it, and list any pack under [node_packs]."
        return replace(found, need=None, doubtful=True, hint=hint)
    return found
