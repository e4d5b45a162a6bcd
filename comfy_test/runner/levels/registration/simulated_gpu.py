"""The control for a pack that does not load whole on the simulated lane, which loads it on a ComfyUI with no GPU."""

from __future__ import annotations

from contextlib import suppress

from comfy_test.errors import ServerError
from comfy_test.model.finding import listed
from comfy_test.runner.diagnosis.exceptions import beyond_the_simulation
from comfy_test.runner.diagnosis.simulation import USE_A_REAL_GPU, broken_rule
from comfy_test.runner.levels.registration.lost_nodes import judge_registration
from comfy_test.runner.observations import PackLoaded
from comfy_test.runner.server.process import Server
from comfy_test.runner.session import Session, Skipped
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.simulated_gpu.control import on_the_cpu


def controlled_boot(context: LevelContext) -> tuple[Server, bool]:
    """Boot ComfyUI, and return the server and whether it is up.

    Raise Skipped if the pack, or some of its nodes, may have been lost because the GPU is only simulated.
    """
    session, runtime = context.session, context.runtime
    server, is_up = runtime.boot()
    if not runtime.server_options.simulates_gpu:
        return server, is_up
    pack, nodes = _loaded(session, server, is_up)
    if pack and pack.error and (need := beyond_the_simulation(session, pack.error)):
        raise Skipped(f"as it loads, the pack needs {need}", USE_A_REAL_GPU)
    raised = [*filter(None, [pack.error]), *pack.swallowed] if pack else []
    if any(map(broken_rule, raised)) or (pack and nodes == set(pack.nodes) and not _has_lost_some(session, pack)):
        return server, is_up
    session.events.step("Loading the pack again without the simulated GPU")
    with on_the_cpu(runtime):
        on_cpu = _loaded(session, *runtime.boot())[1]
    if on_cpu is not None and (nodes is None or on_cpu - nodes):
        what = "the pack" if nodes is None else listed(sorted(on_cpu - nodes), 3)
        said = f" ({session.shorten_paths(str(raised[0]))})" if raised else ""
        raise Skipped(f"ComfyUI loads {what} on the CPU, and not on the simulated GPU{said}", USE_A_REAL_GPU)
    return runtime.boot()


def _loaded(session: Session, server: Server, is_up: bool) -> tuple[PackLoaded | None, set[str] | None]:
    """Return the observation of the pack's import, and the nodes that a user can add, or None if it did not load."""
    packs = (each for each in server.observations.since() if isinstance(each, PackLoaded))
    pack = next((each for each in packs if each.folder == session.job.pack.folder), None)
    if is_up and pack and pack.ok:
        with suppress(ServerError):
            return pack, pack.nodes.keys() & server.api.get_object_info()
    return pack, None


def _has_lost_some(session: Session, pack: PackLoaded) -> bool:
    return any(each.code != "node-not-registered" for each in judge_registration(session, pack, True, ()))
