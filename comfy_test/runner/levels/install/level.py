"""The level `install`, which installs the pack and its peers and checks what that does to the environment."""

from __future__ import annotations

from pathlib import Path

from comfy_test.model.event import PACK_CHAPTER
from comfy_test.runner.diagnosis.windows import names_windows_refuses
from comfy_test.runner.levels.install.damage import changes_between, judge_changes
from comfy_test.runner.levels.install.routes import install_pack
from comfy_test.runner.levels.network import cut_permanently
from comfy_test.runner.session import Session
from comfy_test.runner.targets.download_cache import download_cache
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext


def run(context: LevelContext) -> None:
    """Install the pack and its peers, and report failures and harmful changes. Then cut the network if the job asks."""
    _replay_image(context.session)
    _check_python(context.session)
    _check_system(context.session)
    with download_cache(context.session.job, context.session.target, context.session.events):
        _install(context.session)
    if context.session.job.offline:
        cut_permanently(context.session)


def _install(session: Session) -> None:
    job, before = session.job, session.image_packages
    session.events.step(PACK_CHAPTER, chapter=True)
    installed = install_pack(session, job.pack, job.install_as)
    session.report_all(installed.findings)
    own_changes = session.package_changes = changes_between(before, session.target.packages())
    if own_changes:
        session.events.step("check the environment", chapter=True)
        session.report_all(judge_changes(session, own_changes))
    if not installed.usable:
        return

    for peer in job.peers:
        session.events.step(f"install the peer pack {peer.name}", chapter=True)
        session.report_all(_of_peer(peer.name, found) for found in install_pack(session, peer, "git").findings)
    after = session.target.packages()
    session.package_changes = changes_between(before, after)
    session.provided.add("env")


def _replay_image(session: Session) -> None:
    chapter = None
    for line in Path(session.job.places.build_log).read_text("utf-8", errors="replace").splitlines():
        if not line.startswith("## "):
            session.events.log(line, "build")
        elif line != chapter:
            chapter = line
            session.events.step(f"{line[3:]} (baked into the image)", chapter=True, kind="baked")


def _check_python(session: Session) -> None:
    actual = ".".join(session.target.python_version.split(".")[:2])
    for wanted in set(session.job.config.python_version) - {actual}:
        message = f"Python {wanted} was asked for, but the base image that is set brings Python {actual}."
        hint = "Unset --base-image (COMFY_TEST_BASE_IMAGE), or set it to an image with that Python."
        if session.target.is_embedded:
            message = f"Python {wanted} has no effect on this lane: the portable bundle brings Python {actual}."
            session.report(Evidence("config-no-effect", message, "`comfyui_portable_version` chooses the bundle."))
        else:
            session.report(Evidence("config-no-effect", message, hint, doubtful=True))


def _check_system(session: Session) -> None:
    if session.job.target.startswith("wine"):
        message = f"This lane is Windows' Python and wheels under {session.target.system}."
        session.report(Evidence("under-wine", message, "Wine shows most Windows faults, but not all."))
    if session.target.is_windows:
        session.report_all(names_windows_refuses({*session.job.pack.files} - {*session.job.pack.withheld}))


def _of_peer(name: str, found: Evidence) -> Evidence:
    message = f"The peer pack {name} did not install. {found.message}"
    return Evidence("peer-pack-failed", message, "Pin a working commit of that pack.", detail=found.detail)
