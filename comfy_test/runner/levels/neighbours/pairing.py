"""Tests the pack with one neighbour: each alone, and then together in both orders of installing and of loading."""

from __future__ import annotations

import shutil
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import cast

from comfy_test.model import browser as api
from comfy_test.model.finding import listed
from comfy_test.model.job import JobNeighbour, JobPack
from comfy_test.model.workflow import Workflow
from comfy_test.runner.levels.exercise.confirmation import write_workflow
from comfy_test.runner.levels.exercise.graph_runner import GraphRunner
from comfy_test.runner.levels.exercise.isolation import isolated
from comfy_test.runner.levels.exercise.samples import Samples
from comfy_test.runner.levels.install.restore import set_packages
from comfy_test.runner.levels.install.routes import install_pack
from comfy_test.runner.levels.neighbours import clashes
from comfy_test.runner.levels.neighbours.alone import PackBaseline, measure_baseline
from comfy_test.runner.levels.neighbours.regressions import Regression, regressions_in
from comfy_test.runner.levels.neighbours.snapshot import boot
from comfy_test.runner.levels.network import cut
from comfy_test.runner.server.kit_client import ask_the_kit
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.server.sidecar_client import PageFaultError
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence


class BaselineError(Exception):
    """Raised when a pack does not work even alone. The message says how it fails, and follows its name."""


class Pairing:
    """Holds the baseline of the pack under test, and compares it with how the pack works beside each neighbour."""

    def __init__(self, session: Session, runtime: Runtime) -> None:
        self._session, self._runtime, self._job = session, runtime, session.job
        self._image = session.image_packages
        self.still_open: str | None = None
        self._ours = self._alone(self._job.pack, self._job.workflows)

    def beside(self, neighbour: JobNeighbour) -> list[Evidence]:
        """Test the pack beside one neighbour, and return the findings. Raise if the neighbour fails alone."""
        session, ours = self._session, self._ours
        session.events.step(f"Installing {neighbour.pack.name} alone")
        self._reset_environment()
        if failure := self._install(neighbour.pack):
            raise BaselineError(f"does not install. {failure.message}")
        theirs = self._alone(neighbour.pack, neighbour.workflows)

        session.events.step(f"Installing {ours.pack.name} after {theirs.pack.name}")
        for pack in (ours.pack, *self._job.peers):
            if failure := self._install(pack):
                message = f"After {theirs.pack.name}, {pack.name} does not install. {failure.message}"
                return [replace(failure, message=message)]
        claims = [*clashes.node_ids(session, ours, theirs), *clashes.routes(session, ours, theirs)]
        claims += clashes.modules(session, ours, theirs)
        moved = clashes.requirements(theirs, ours, theirs.packages, both := session.target.packages())
        moved = moved or clashes.held_back(theirs, ours, both)
        losses = self._together(theirs, claims)
        found = self._blamed(theirs, claims, moved, losses)

        session.events.step(f"Installing {theirs.pack.name} after {ours.pack.name}")
        if not self._install(theirs.pack) and (
            moved := clashes.requirements(ours, theirs, both, session.target.packages())
        ):
            known = {loss.text for loss in losses}
            found += self._blamed(
                theirs, [], moved, [loss for loss in self._together(theirs) if loss.text not in known]
            )
        return found

    def _alone(self, pack: JobPack, workflows: Sequence[Workflow]) -> PackBaseline:
        with self._isolated_with_samples():
            snapshot = boot(self._runtime)
            if snapshot.end or not (loaded := snapshot.packs.get(pack.folder)) or not loaded.ok:
                cause = (
                    snapshot.end.message if snapshot.end else (loaded and loaded.error) or "it has nothing to register"
                )
                raise BaselineError(f"does not load: {self._session.shorten_paths(str(cause))}")
            with_nodes = not self.still_open or self._job.exercise.by_name
            return measure_baseline(self._session, self._runtime, pack, workflows, snapshot, with_nodes)

    def _together(self, theirs: PackBaseline, claims: list[Evidence] | None = None) -> list[Regression]:
        """Boot with both packs in each order, and return the regressions.

        Clashes that only a running server shows are added to `claims`.
        """
        session, runtime = self._session, self._runtime
        losses: dict[str, tuple[Regression, list[str]]] = {}
        with self._isolated_with_samples():
            for first, second in ((self._ours, theirs), (theirs, self._ours)):
                session.events.step(f"Loading {first.pack.name} before {second.pack.name}")
                in_order = runtime.server_options.extended(variables={"COMFY_TEST_LOAD_FIRST": first.pack.folder})
                with runtime.using(in_order), GraphRunner(session, runtime) as graph_runner:
                    snapshot = boot(runtime)
                    if claims is not None and not snapshot.end:
                        claims += self._running_claims(first, second, theirs)
                    for loss in regressions_in(session, graph_runner, (first, second), snapshot):
                        losses.setdefault(loss.text, (loss, []))[1].append(first.pack.name)
        return [
            loss if len(orders) > 1 else replace(loss, text=f"{loss.text} (if {orders[0]} loads first)")
            for loss, orders in losses.values()
        ]

    def _running_claims(self, first: PackBaseline, second: PackBaseline, theirs: PackBaseline) -> Iterator[Evidence]:
        runtime, server = self._runtime, self._runtime.server()
        if targets := clashes.patched_by_both(first, second):
            behind = cast(Mapping[str, Sequence[str]], ask_the_kit(server, "behind", targets) or {})
            yield from clashes.patches(self._session, first, second, behind)
        if first is theirs and first.loaded.web and second.loaded.web:
            with suppress(PageFaultError):
                runtime.sidecar.ask("/open", api.Open(url=server.api.base_url), api.Opened)
                console = runtime.sidecar.ask("/listen", api.Listen(), api.PageEvents).console
                yield from clashes.extension_names(self._ours, theirs, [line.text for line in console])
            runtime.close_page()

    def _blamed(
        self, theirs: PackBaseline, claims: list[Evidence], moved: Evidence | None, losses: list[Regression]
    ) -> list[Evidence]:
        """Return the findings, with all regressions attached to their most likely cause, which becomes an error."""
        by_code = {claim.code: claim for claim in reversed(claims)}  # A patch may be undone in either order.
        claims = [claim for claim in claims if claim.code != "core-monkey-patch" or claim is by_code[claim.code]]
        found = [*claims, *([moved] if moved and moved.effect != "harmless" else [])]
        if not losses:
            return found
        never_starts = any(loss.stops_boot for loss in losses)
        likeliest = [by_code.get("route-collision") if never_starts else None, by_code.get("sys-path-shadowing")]
        likeliest += [self._patch_in(losses, theirs), moved, by_code.get("core-monkey-patch")]
        names = f"{self._ours.pack.name} and {theirs.pack.name}"
        hint = "Each works alone. Look for what they share: a global, a patched function, a file or a package."
        cause = next(filter(None, likeliest), Evidence("broken-together", f"{names} clash.", hint))
        message = f"{cause.message} Together, {listed((loss.text for loss in losses), 2)}."
        detail = "\n\n".join(
            f"{loss.text}\n{self._session.shorten_paths(loss.raised.trace if loss.raised else '')}".strip()
            for loss in losses[:20]
        )
        example = None
        if working := next((loss.working for loss in losses if loss.working), None):
            graph = working.graph.for_a_plain_comfyui()
            example = write_workflow(self._session, "neighbours", working.node or "workflow", graph)
        same = cause.code == "core-monkey-patch"
        others = [each for each in found if each is not cause and not (same and each.code == cause.code)]
        return [*others, replace(cause, message=message, detail=detail, example=example, effect="broke")]

    def _patch_in(self, losses: list[Regression], theirs: PackBaseline) -> Evidence | None:
        """Return a finding for a patch that a regression's exception went through or whose signature it rejects."""
        for alone in (self._ours, theirs):
            for patch in alone.loaded.patches:
                for raised in (loss.raised for loss in losses if loss.raised):
                    went_through = any(frame.file == patch.file for frame in raised.frames)
                    if went_through or (raised.type == "TypeError" and patch.refuses):
                        message = f"{alone.pack.name} replaces ComfyUI's own {patch.target}."
                        hint = "Use a hook if there is one. Otherwise take *args and **kwargs, and pass them on."
                        return Evidence("core-monkey-patch", message, hint, **self._session.location(patch))
        return None

    @contextmanager
    def _isolated_with_samples(self) -> Iterator[None]:
        self._runtime.stop()
        self._runtime.close_page()
        with (
            cut(self._session) as self.still_open,
            isolated(self._session, self._runtime, bool(self.still_open)),
            Samples(self._job.places.comfyui).in_place(None, ""),
        ):
            yield

    def _reset_environment(self) -> None:
        for pack in (self._job.pack, *self._job.peers, *(each.pack for each in self._job.neighbours)):
            shutil.rmtree(self._folder(pack), ignore_errors=True)
        set_packages(self._session.target, self._image)
        if differing := sorted({name for name, _ in self._image.items() ^ self._session.target.packages().items()}):
            raise BaselineError(f"can't be tried alone: the image's {listed(differing)} can't be put back.")

    def _install(self, pack: JobPack) -> Evidence | None:
        shutil.rmtree(self._folder(pack), ignore_errors=True)
        installed = install_pack(self._session, pack, self._job.install_as if pack == self._job.pack else "git")
        return None if installed.usable else installed.findings[-1]

    def _folder(self, pack: JobPack) -> Path:
        return self._job.places.custom_nodes / pack.folder
