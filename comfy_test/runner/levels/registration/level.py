"""The level `registration`, which boots ComfyUI and checks that the pack loads and what it registers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from difflib import get_close_matches
from functools import partial
from pathlib import Path

from comfy_test.analysis.distributions import distribution_of
from comfy_test.analysis.imports import ImportUse, unguarded_imports
from comfy_test.analysis.portability import unportable_imports
from comfy_test.analysis.requirements import all_requirements
from comfy_test.analysis.source import PackSource
from comfy_test.errors import BrokenError, ServerError
from comfy_test.model.event import ServerSeen
from comfy_test.model.finding import batches, listed
from comfy_test.model.signature import Signature, signature_of
from comfy_test.outage import outage_line
from comfy_test.runner.diagnosis.exceptions import Cause, explained, missing_module
from comfy_test.runner.diagnosis.failures import is_lost_connection
from comfy_test.runner.diagnosis.leftovers import state_evidence
from comfy_test.runner.levels.install.damage import changes_between
from comfy_test.runner.levels.registration import import_effects
from comfy_test.runner.levels.registration.lost_nodes import is_meant_to_have_no_node, judge_registration
from comfy_test.runner.levels.registration.simulated_gpu import controlled_boot
from comfy_test.runner.observations import NodeFault, NodeRaised, PackLoaded, PackLoading, SideEffect
from comfy_test.runner.server.process import Server
from comfy_test.runner.server.script_errors import Scripts
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.replacements import broken_replacements, first_replacements

_REFUSED_ARGUMENTS = re.compile(r"main\.py: error: (.+)")


def run(context: LevelContext) -> None:
    """Boot ComfyUI, and report import failures, missing nodes and the side effects of importing the pack."""
    session, runtime = context.session, context.runtime
    packages = session.target.packages()
    server, is_up = controlled_boot(context)
    seen = server.observations.since()
    packs = {pack.folder: pack for pack in seen if isinstance(pack, PackLoaded)}
    pack = packs.get(session.job.pack.folder)
    if not is_up:
        session.report(_boot_failure(context, server, pack))
        return

    _require_the_gpu(session, server)
    changes = changes_between(packages, session.target.packages())
    if changes:
        session.package_changes = changes_between(session.image_packages, session.target.packages())
    effects = [effect for effect in seen if isinstance(effect, SideEffect)]
    session.report_all(_prestartup_failures(session, server))
    session.report_all(_peer_failures(session, packs))
    if pack is None or not pack.ok:
        _emit_server_seen(session, server, ())
        session.report(_import_failure(session, server, pack))
        session.report_all(
            f for f in import_effects.side_effects(session, effects, changes) if f.code != "network-at-import"
        )
        return

    runtime.pack = pack
    runtime.scripts = Scripts(session, pack, server.api.get_scripts(), server.routes())
    _emit_server_seen(session, server, tuple(pack.nodes))
    losses = session.report_all(judge_registration(session, pack, bool(runtime.scripts.urls), server.child.lines))
    session.report_all(runtime.scripts.unserved(pack.nodes))
    session.report_all(import_effects.clashes(session, list(packs.values())))
    session.report_all(import_effects.side_effects(session, effects, changes))
    patched = [*import_effects.patches(session, server, pack), *state_evidence(session, pack.state)]
    # Users install a pack with no node and no script for the sake of its patches.
    is_a_patch = not runtime.scripts.urls and is_meant_to_have_no_node(session, pack)
    session.report_all(replace(each, effect=each.effect or "harmless") if is_a_patch else each for each in patched)
    session.report_all(_unportable_imports(session))
    session.report_all(import_effects.shadowing(session, pack))
    session.report_all(_expected_nodes(session, pack))
    session.deferred.append((session.level, partial(_imports_on_use, session, pack)))
    session.report_all(_undeclared_torchaudio(session))
    try:
        runtime.definitions = server.api.get_object_info()
    except ServerError as error:
        if not server.api.health_check():
            raise
        session.report_all(_undescribable(session, server, pack, error))
        return
    _emit_server_seen(
        session, server, tuple(pack.nodes), {node: signature_of(runtime.definitions[node]) for node in runtime.nodes}
    )
    runtime.replacements = first_replacements(server.api.get_node_replacements(), runtime.definitions)
    session.report_all(broken_replacements(runtime.replacements, {*runtime.definitions, *pack.nodes}, session.source))
    session.report_all(_hidden_nodes(session, server, [node for node in pack.nodes if node not in runtime.definitions]))
    if pack.nodes or not any(found.severity == "error" for found in losses):
        session.provided.add("server")


def _undescribable(session: Session, server: Server, pack: PackLoaded, error: ServerError) -> list[Evidence]:
    """Return the evidence for why /object_info fails, which names each node and input that is not JSON."""
    lead = "ComfyUI can't list its nodes, so the frontend won't open."
    hint = "A definition may hold only what JSON can: use a list instead of a set, and a string instead of a Path."
    faults = [each for each in server.examine("inputs", list(pack.nodes))[0] if isinstance(each, NodeFault)]
    return [
        Evidence(
            "definition-invalid",
            f"{each.node} {each.text}. {lead}",
            hint,
            node=each.node,
            cause=(each.file, each.line, each.text),
            **session.location(each),
        )
        for each in faults
    ] or [Evidence("definition-invalid", f"{lead} {error.message}", hint, detail="\n".join(server.child.lines[-15:]))]


def _require_the_gpu(session: Session, server: Server) -> None:
    """Raise BrokenError if ComfyUI is not on the lane's GPU. A config could ignore a mere finding."""
    has_gpu = session.gpu or session.job.simulated_gpu == "lane"
    devices = server.api.get_system_stats().get("devices") if has_gpu else None
    if has_gpu and (kind := (devices or [{}])[0].get("type")) != "cuda":
        raise BrokenError(
            f"ComfyUI came up on `{kind}` and not on the GPU, so this lane would test nothing of CUDA. "
            "Look for a prestartup script or a variable that hides the GPU. server.log has ComfyUI's output."
        )


def _boot_failure(context: LevelContext, server: Server, pack: PackLoaded | None) -> Evidence:
    session = context.session
    loading = [seen.folder for seen in server.observations.since() if isinstance(seen, PackLoading | PackLoaded)]
    when = f"while it imported {loading[-1]}" if len(loading) % 2 else "while it started"
    found = context.runtime.diagnose_and_stop(None, when)
    if not loading and (refusal := next(filter(None, map(_REFUSED_ARGUMENTS.search, server.child.lines)), None)):
        raise BrokenError(f"ComfyUI refuses its arguments, so check --comfyui-arg and `comfyui_args`: {refusal[1]}.")
    if pack and pack.error and pack.error.type in ("SystemExit", "KeyboardInterrupt"):
        hint = "Raise an ordinary exception: this one shuts down the user's ComfyUI."
        return explained(session, pack.error, "Importing the pack ends ComfyUI", ("import-failed", hint))
    # This ComfyUI booted when its image was built. If the pack has not touched it since, the machine is at fault.
    scripts = {"install.py", "prestartup_script.py"} & set(session.source.files)
    if not (loading or scripts or session.package_changes or session.job.peers):
        raise BrokenError(f"Before it got to the pack, {found.message} {found.hint}")
    return found


def _emit_server_seen(
    session: Session, server: Server, nodes: tuple[str, ...], signatures: dict[str, Signature] | None = None
) -> None:
    version = server.api.get_system_stats().get("system", {}).get("comfyui_version")
    frontend = session.target.packages().get("comfyui-frontend-package")
    seen = ServerSeen(comfyui_version=version, frontend_version=frontend, nodes=nodes, signatures=signatures or {})
    session.server_seen = seen
    session.events.emit(seen)


def _import_failure(session: Session, server: Server, pack: PackLoaded | None) -> Evidence:
    # An attached server's folder may be on another machine.
    if not ((session.source.root if session.job.attached else session.installed) / "__init__.py").is_file():
        hint = "ComfyUI imports that file, at the pack's root, and nothing else."
        return Evidence("import-failed", "The pack has no __init__.py.", hint)
    if pack is None:
        message = f"ComfyUI did not try to load the folder {session.job.pack.folder}."
        return Evidence("import-failed", message, "ComfyUI skips a folder whose name ends in .disabled.")
    if pack.error is None:
        installed = session.target.inside(session.installed)
        said = [line for line in server.child.lines if installed in line and "seconds" not in line]
        message = f"ComfyUI can't load the pack: {session.shorten_paths(said[-1]) if said else 'it gave no reason'}"
        hint = "__init__.py must export NODE_CLASS_MAPPINGS (empty for a pack of scripts alone) or comfy_entrypoint."
        return Evidence(
            "no-nodes" if "due to the lack of" in message else "import-failed",
            message,
            hint,
            file="__init__.py",
        )
    otherwise: Cause = ("import-failed", "Fix the code that raised the exception. server.log has the whole traceback.")
    if is_lost_connection(pack.error) or outage_line(pack.error.trace):
        otherwise = ("network-at-import", "The pack can't load without the network. Download on first use instead.")
    found = explained(session, pack.error, "The pack fails to import", otherwise)
    if found.code == "undeclared-python-dep":
        on_load = _absent_imports(session, pack, in_function=False)
        if further := [use.module for use in on_load if use.module != missing_module(pack.error)]:
            return replace(found, hint=f"{found.hint} It also lacks {listed(map(distribution_of, further))}.")
    return found


def _prestartup_failures(session: Session, server: Server) -> Iterator[Evidence]:
    installed = re.escape(session.target.inside(session.installed))
    failure = re.compile(rf"Failed to execute startup-script: {installed}[/\\]\S+ / (.*)")
    for match in filter(None, map(failure.search, server.child.lines)):
        message, hint = (
            f"prestartup_script.py raises: {session.shorten_paths(match[1])}",
            "Fix the script. ComfyUI starts without it.",
        )
        yield Evidence("prestartup-failed", message, hint, file="prestartup_script.py")


def _peer_failures(session: Session, packs: dict[str, PackLoaded]) -> Iterator[Evidence]:
    for peer in session.job.peers:
        if (pack := packs.get(peer.folder)) and not pack.ok:
            message = f"The peer pack {peer.name} fails to import: {pack.error or 'it has nothing to register'}"
            yield Evidence("peer-pack-failed", message, "Pin a working commit of that pack.")


def _expected_nodes(session: Session, pack: PackLoaded) -> Iterator[Evidence]:
    for node in session.job.config.verification.expected_nodes:
        if node not in pack.nodes:
            nearest = get_close_matches(node, pack.nodes, n=1)
            hint = (
                f'The closest is "{nearest[0]}".'
                if nearest
                else "Register the node, or remove it from `expected_nodes`."
            )
            yield Evidence("expected-node-missing", f'The node "{node}" did not register.', hint, node=node)


def _hidden_nodes(session: Session, server: Server, nodes: list[str]) -> Iterator[Evidence]:
    """Yield errors for nodes that are registered but absent from /object_info, so that no user can add them."""
    seen, _ = server.examine("inputs", nodes) if nodes else ([], True)
    errors = {raised.node: raised.error for raised in seen if isinstance(raised, NodeRaised)}
    alike: dict[str, list[str]] = {}
    for node in nodes:
        alike.setdefault(str(errors.get(node, node)), []).append(node)
    for node, *others in (batch for same in alike.values() for batch in batches(same, session.job.config.ignore)):
        verb, pronoun = ("are", "them") if others else ("is", "it")
        lead = f"{listed([node, *others])} {verb} registered, but ComfyUI can't describe {pronoun}"
        hint = "A node needs INPUT_TYPES and RETURN_TYPES that work."
        if node in errors:
            yield explained(session, errors[node], lead, ("input-types-raises", hint), node=node)
        else:
            yield Evidence("input-types-raises", f"{lead}. See server.log.", hint, node=node)


def _absent_imports(session: Session, pack: PackLoaded, in_function: bool) -> list[ImportUse]:
    """Return the pack's first unguarded import of each module that is not installed.

    With `in_function`, only imports inside functions count. Without it, only those that run as the pack loads do.
    """
    added = [Path(folder) for folder in pack.sys_path if Path(folder).is_relative_to(session.job.places.comfyui)]
    first = {use.module: use for use in reversed(unguarded_imports(session.source)) if use.in_function == in_function}
    return [
        use
        for name, use in reversed(first.items())
        if name not in session.job.cuda_packages
        and not session.has_reported(name)
        and not session.target.can_import(name)
        and not any((folder / name).exists() or (folder / f"{name}.py").exists() for folder in added)
    ]


def _imports_on_use(session: Session, pack: PackLoaded) -> Iterator[Evidence]:
    """Yield a warning for modules that the pack imports only inside functions and that are not installed."""
    if absent := _absent_imports(session, pack, in_function=True):
        message = f"Imported on use, with no guard, and not installed: {listed(use.module for use in absent)}."
        distributions = listed(distribution_of(use.module) for use in absent)
        hint = f"Add {distributions} to requirements.txt, or catch the ImportError."
        detail = "\n".join(f"{use.file}:{use.line}: {use.module}" for use in absent)
        yield Evidence(
            "undeclared-python-dep",
            message,
            hint,
            file=absent[0].file,
            line=absent[0].line,
            detail=detail,
            doubtful=True,
        )


def _unportable_imports(session: Session) -> Iterator[Evidence]:
    for use, absence in unportable_imports(session.source):
        if use.module not in session.job.cuda_packages:
            message = f"`import {use.module}` has no guard, and fails {absence.where}."
            yield Evidence("import-not-portable", message, absence.hint, file=use.file, line=use.line, cause=use.module)


def _undeclared_torchaudio(session: Session) -> Iterator[Evidence]:
    """Yield a warning if the pack imports torchaudio and no requirements file lists it.

    Every lane has torchaudio, because ComfyUI's README installs it with torch. So no run would fail without this check.
    """
    comfyui = PackSource(Path(session.job.places.comfyui), ["requirements.txt"])
    if not (comfyui.root / "requirements.txt").is_file() or not session.target.can_import("torchaudio"):
        return
    if any(line.name == "torchaudio" for source in (comfyui, session.source) for line in all_requirements(source)):
        return
    if use := next((use for use in unguarded_imports(session.source) if use.module == "torchaudio"), None):
        message = "The pack imports torchaudio, which neither its requirements.txt nor this ComfyUI's lists."
        hint = (
            "The import fails for users who have only ComfyUI's requirements. Add torchaudio to requirements.txt, "
            "and catch the ImportError too: ComfyUI-Manager never installs that package."
        )
        yield Evidence("undeclared-python-dep", message, hint, file=use.file, line=use.line, doubtful=True)
