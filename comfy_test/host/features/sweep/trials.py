"""The trial that goes before the first lane of each image, so that a sweep finds a general problem only once."""

from __future__ import annotations

import io
import threading
import uuid
from collections.abc import Sequence
from dataclasses import replace

from comfy_test.errors import BrokenError, ConfigError, TestError
from comfy_test.host.features.sweep.early_stop import EarlyStop
from comfy_test.host.features.sweep.ledger import Ledger, Tried
from comfy_test.host.features.sweep.resolver import SweepResolver, image_key
from comfy_test.host.io.journal import Journal, Listener
from comfy_test.host.io.signals import stop_if_asked
from comfy_test.host.lane.attempt import LaneAttempt
from comfy_test.host.launchers.base import Launcher
from comfy_test.host.output.logs import LiveLogs
from comfy_test.host.pack.checkout import Checkout
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.plan.environment import secrets_of
from comfy_test.host.plan.plan import Plan
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.model.event import Entry, Found

TRIAL_LOG = "trial.log"


class Trials:
    """The trials of one sweep, with the reason for each that failed."""

    def __init__(
        self, launcher: Launcher, request: Request, ledger: Ledger, early_stop: EarlyStop, listeners: Sequence[Listener]
    ) -> None:
        self._launcher, self._request, self._ledger = launcher, request, ledger
        self._early_stop, self._listeners = early_stop, listeners
        self._of_the_flags = {image_key(variant.spec) for variant in variants_of(request, PackConfig())}
        self._turns: dict[object, threading.Lock] = {}
        self._failures: dict[object, str | None] = {}

    def failure_for(self, plan: Plan, resolver: SweepResolver, pack: Checkout, config: PackConfig) -> str | None:
        """Return why a lane can't start, or None. The first lane of its kind makes the trial, and the others wait.

        If the flags chose the images, and not the pack's config, a failure stops the sweep.
        """
        job, asked = plan.job, resolver.asked_for(plan.spec)
        kind = (image_key(asked), job.config.comfyui_args, *(level in job.levels for level in ("install", "exercise")))
        with self._turns.setdefault(kind, threading.Lock()):
            stop_if_asked()
            if kind not in self._failures and not self._early_stop.error:
                error = self._try(plan, resolver, pack, config)
                self._failures[kind] = str(error) if error else None
                has_own_arguments = self._request.comfyui_args is None and job.config.comfyui_args
                is_usual = image_key(replace(plan.spec, browser=True)) in self._of_the_flags
                if error and is_usual and not (has_own_arguments or asked.known):
                    self._early_stop.stop(error)
        return self._failures.get(kind)

    def _try(self, plan: Plan, resolver: SweepResolver, pack: Checkout, config: PackConfig) -> TestError | None:
        notices: list[str] = []

        def keep_notice(entry: Entry) -> None:
            if isinstance(entry.event, Found) and entry.event.finding.code == "source-notice":
                notices.append(entry.event.finding.message)

        with (self._ledger.folder / TRIAL_LOG).open("a", 1, "utf-8", "replace") as log:
            listeners: list[Listener] = [LiveLogs(log, io.StringIO()), keep_notice, *self._listeners]
            journal = Journal(io.StringIO(), secrets_of(resolver.request, config), listeners)
            folder, jobs = resolver.scratch / "trial", self._request.jobs
            attempt = LaneAttempt(uuid.uuid4().hex[:12], plan, resolver, pack, journal, folder, folder, jobs)
            try:
                found = self._launcher.try_out(attempt)
            except (BrokenError, ConfigError) as error:
                journal.log(str(error))
                return (ConfigError if isinstance(error, ConfigError) else BrokenError)(journal.masked(str(error)))
        key = image_key(resolver.asked_for(plan.spec))
        self._ledger.add(Tried(key=key, known=found.known, notes=(*notices, *found.notes)))
        return None
