"""The level `instantiation`, which constructs each node in the running server and checks its definition."""

from __future__ import annotations

from comfy_test.model.codes import Code
from comfy_test.model.finding import Finding, Severity, finding, listed
from comfy_test.runner.diagnosis.exceptions import explained, need_behind
from comfy_test.runner.observations import Examining, NodeFault, NodeRaised
from comfy_test.runner.server.crashes import explain_end, explain_hang
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.workflows.context import LevelContext

_FAULTS: dict[str, tuple[Severity, Code, str]] = {
    "function-missing": ("error", "function-missing", "FUNCTION must name a method that takes each input by its name."),
    "optional-refused": ("warning", "function-missing", "The method must take each optional input by its name too."),
    "only-raises": (
        "warning",
        "function-missing",
        "The method is meant to raise, but users get a TypeError instead of its message. Make it accept each input.",
    ),
    "definition-invalid": ("error", "definition-invalid", 'A tuple of one needs its comma: ("IMAGE",).'),
    "default-out-of-range": (
        "error",
        "default-out-of-range",
        "A freshly added node can't be queued. Change the default or the limit.",
    ),
    "is-changed-signature": (
        "warning",
        "is-changed-signature",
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
        session.report(finding("note", "cuda-packages-stubbed", message, "A CUDA lane tests the real ones."))
    while waiting:
        server = runtime.server()
        seen, answered = server.examine("nodes", waiting, stubs)
        for observed in seen:
            if isinstance(observed, NodeRaised):
                session.report(_raised(session, observed))
            elif isinstance(observed, NodeFault):
                severity, code, hint = _FAULTS[observed.code]
                message = f"{observed.node} {observed.text}."
                session.report(finding(severity, code, message, hint, node=observed.node, **session.location(observed)))
        if answered:
            return
        node = next((observed.node for observed in reversed(seen) if isinstance(observed, Examining)), waiting[0])
        if server.exit_code is None:
            what = f"Constructing {node} did not end in {session.job.limits.constructors_seconds} s"
            session.report(explain_hang(session, server, "constructor-failed", what, node))
        else:
            session.report(explain_end(session, server, f"while {node} was constructed", node))
        runtime.stop()
        waiting = waiting[waiting.index(node) + 1 :]


def _raised(session: Session, raised: NodeRaised) -> Finding:
    hint = "ComfyUI calls the class with no arguments before it runs the node. Fix its __init__."
    found = explained(
        session, raised.error, f"{raised.node} can't be constructed", ("constructor-failed", hint), node=raised.node
    )
    if found.code == "cuda-assumed" and session.job.gpu_only:
        return found.model_copy(update={"severity": "note"})
    error = raised.error
    # The node raises an ImportError of its own to say what it needs, such as another pack.
    says_so = (
        found.code == "constructor-failed" and error.type == "ImportError" and "cannot import" not in error.message
    )
    if need_behind(session, error) or (says_so and error.frames and session.in_pack(error.frames[-1].file)):
        hint = "The node needs something that a clean ComfyUI lacks. Document it, and list any pack under [node_packs]."
        return found.model_copy(update={"severity": "warning", "hint": hint})
    return found
