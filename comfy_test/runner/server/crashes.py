"""Explains why the server died, or where it hangs."""

from __future__ import annotations

import ast
from collections.abc import Sequence

from comfy_test.model.codes import Code
from comfy_test.model.event import Document
from comfy_test.model.finding import listed
from comfy_test.runner.diagnosis.failures import syntax_at
from comfy_test.runner.observations import TRACEBACK, Frame, frames_in, raised_in_log
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Effect, Evidence

_LAST_LINES = 50


def explain_end(session: Session, server: Server, when: str, node: str | None = None) -> Evidence:
    """Return the finding for a server that has died, and emit crash_dump.log. `when` ends the message."""
    server.child.end()
    if restart := server.restart:
        hint = "Don't restart ComfyUI: the user's queue is lost. Ask the user to restart it, or set up in install.py."
        message = f"The pack restarted ComfyUI {when}."
        return Evidence("restarts-comfyui", message, hint, node=node, effect="stopped", **session.location(restart))
    status, stacks, lines = server.exit_code or 0, server.stacks(), server.child.lines[-_LAST_LINES:]
    where = session.location(session.innermost(_culprit(session, stacks)))
    code: Code
    if server.ran_out_of_memory:
        limit = (session.job.limits.memory_bytes or 0) / 2**30
        code, how = "out-of-memory", f"ran out of memory (the lane's limit is {limit:.1f} GiB)"
        hint = "Use less memory at once, or raise the limit with --memory."
    elif session.job.attached:
        code, how = "server-exited", "ended"
        hint = (
            "See the server's own terminal or log. A lane in which comfy-test starts ComfyUI also gives crash_dump.log."
        )
    elif killer := session.target.crash(status, stacks):
        code, how = "native-crash", f"was killed by {killer}"
        hint = "crash_dump.log has the stacks and the last lines. Native code did this: a C extension, or ctypes."
    else:
        code, how = "server-exited", f"exited with code {status}"
        hint = session.shorten_paths(_exit_hint(server.child.lines))[:330]
        if changed := [f"{name} {old} -> {new}" for name, (old, new) in session.package_changes.items() if old]:
            hint += f" The install changed ComfyUI's packages: {listed(changed)}."
        where = session.location(session.innermost(frames_in("\n".join(lines))))
    dump = [f"ComfyUI {how} {when}.", "", "Stacks:", stacks or "(none was written)", "", "Last lines:", *lines]
    session.events.emit(Document(name="crash_dump.log", text="\n".join(dump)))
    detail = session.shorten_paths(stacks or "\n".join(lines[-15:]))
    effect: Effect = "broke" if code == "native-crash" else "stopped"
    return Evidence(code, f"ComfyUI {how} {when}.", hint, node=node, detail=detail, effect=effect, **where)


def _exit_hint(lines: Sequence[str]) -> str:
    """Return a hint that quotes the uncaught exception that ended the server, or else the log's last line."""
    _, _, last_traceback = "\n".join(lines).rpartition(f"\n{TRACEBACK}\n")
    if (raised := raised_in_log(last_traceback)) and raised.frames and raised.frames[0].name == "<module>":
        return f"It ended with {raised}."
    return f"ComfyUI's last log line was: {next((line for line in reversed(lines) if line.strip()), '')}"


def explain_hang(session: Session, server: Server, code: Code, what: str, node: str | None = None) -> Evidence:
    """Return the finding for a server that hangs. It names the line in the pack's code where the server is stuck.

    A busy `while` loop is on a different line each time that its stack is read. The finding then names the loop's
    first line, so that every run reports the same place.
    """
    frames = busy_stack(session, server)
    loop = _outermost_while(session, frames)
    place = loop if loop and not server.is_idle() else session.innermost(frames)
    at = f" It is in {place.name}() at {session.in_pack(place.file)}:{place.line}." if place else ""
    hint = "Look in that code for an endless loop, or for a wait that never ends."
    detail = stack_text(session, frames)
    return Evidence(code, f"{what}.{at}", hint, node=node, detail=detail, effect="stopped", **session.location(place))


def _outermost_while(session: Session, frames: Sequence[Frame]) -> Frame | None:
    """Return the first line of the outermost `while` loop that is running in the pack's code, or None."""
    for frame in frames:
        if starts := [each.lineno for each in syntax_at(session, frame) if isinstance(each, ast.While)]:
            return Frame(file=frame.file, line=min(starts), name=frame.name)
    return None


def stack_text(session: Session, frames: Sequence[Frame]) -> str | None:
    """Format the innermost frames of a stack for a finding's `detail`, or return None if there are none."""
    return session.shorten_paths("\n".join(map(str, frames[-15:]))) or None


def busy_stack(session: Session, server: Server) -> list[Frame]:
    """Return the stack, outermost first, of the server's thread that is running a node or loading a pack."""
    return _culprit(session, server.stacks())


def _culprit(session: Session, dump: str) -> list[Frame]:
    """Return the stack, outermost first, of the thread that crashed, or else that runs a node or loads a pack."""

    def likelihood(thread: str) -> tuple[bool, ...]:
        return (
            any(sign in dump for sign in ("Fatal Python error", "Windows fatal exception"))
            and "Current thread" in thread,
            any(name in thread for name in ("in prompt_worker", "in examine"))
            and "/probe/" in thread.replace("\\", "/"),
            any(name in thread for name in ("in load_custom_node", "in execute_script")),
            session.target.inside(session.installed) in thread,
        )

    return list(reversed(frames_in(max(dump.split("\n\n"), key=likelihood))))
