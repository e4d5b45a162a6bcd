"""Calls each route that the pack adds, and reports those that raise, block the server or reach outside its folders."""

from __future__ import annotations

import ast
import re
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import requests

from comfy_test.model.finding import counted, listed
from comfy_test.runner.diagnosis.failures import is_wrong_call, logged_evidence, syntax_at
from comfy_test.runner.levels.exercise.judgement import allowing_optional_packages
from comfy_test.runner.levels.exercise.routes.calls import Parameters, RouteCall
from comfy_test.runner.levels.exercise.routes.markers import Markers, markers
from comfy_test.runner.observations import Frame, Logged, SideEffect, frames_in
from comfy_test.runner.server.kit_client import Route, routes_of
from comfy_test.runner.server.runtime import Runtime
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Evidence

_QUICK_SECONDS = 0.2
_BLOCKING_SECONDS = 1
_MOST_SECONDS = 10
_MOST_BYTES = 2**20
_ESCAPE_HINT = (
    "Anyone who can reach the user's ComfyUI can do that. Resolve the path with `os.path.realpath`, "
    "and refuse it unless `os.path.commonpath` shows that it is in your folder."
)
_BLOCKING_HINT = "ComfyUI has one thread for all requests. Move the work with `await asyncio.to_thread(...)`."


@dataclass(frozen=True)
class _Answer:
    status: int | None
    """The HTTP status, or None if the route did not answer in time."""
    body: bytes = b""
    blocked_at: Frame | None = None
    """The pack's line that was running while the server did not answer another request."""


def check_routes(session: Session, runtime: Runtime, still_open: str | None) -> None:
    """Call the pack's routes, and report their faults. `still_open` says why the network is not cut, if it is not."""
    if not (routes := _own_routes(session, runtime)):
        return
    untried, why = routes, f"they may act on the network or the machine, and {still_open}"
    if not still_open:
        session.events.step(f"Calling {counted(len(routes), 'route')}")
        deadline = time.monotonic() + session.job.config.exercise.seconds / 2
        untried, why, found = list(routes), "their time ran out", list[Evidence]()
        with markers() as marker_files, ThreadPoolExecutor() as pool:
            while untried and time.monotonic() < deadline:
                found += _RouteCheck(session, runtime, untried.pop(0), marker_files, pool).run()
        session.report_all(_with_one_note(found))
        runtime.stop()  # A request may have changed anything in this server.
    if untried:
        message = f"{counted(len(untried), 'route')} of the pack's were not called, as {why}: "
        hint = "Use `comfy-test docker run`." if still_open else "Raise `seconds` under [test.exercise]."
        session.report(Evidence("routes-not-called", f"{message}{listed(each.path for each in untried)}.", hint))


def _with_one_note(found: list[Evidence]) -> Iterator[Evidence]:
    """Yield the evidence, with one piece for all the routes that fail only on a made-up request."""
    yield from (each for each in found if each.input != "blank")
    if first := {each.cause: each for each in reversed(found) if each.input == "blank"}:
        routes = [*reversed(first.values())]
        message = f"A made-up request gets status 500 from {listed(str(each.cause) for each in routes)}."
        yield replace(routes[0], message=message, detail="\n\n".join(str(each.detail) for each in routes))


def _own_routes(session: Session, runtime: Runtime) -> list[Route]:
    # A pack may add a route to the application itself, which ComfyUI's table of routes does not count.
    if not runtime.pack.routes and not any("router.add_" in session.source.text(f.path) for f in session.source.python):
        return []
    own = [each for each in routes_of(runtime.server()) if each.line and session.in_pack(each.file)]
    keys = {each.key for each in own}
    # ComfyUI serves each route under /api too, and aiohttp adds HEAD to each GET.
    twins = {(method, f"/api{path}") for method, path in keys}
    own = [each for each in own if each.key not in twins and each.method not in ("HEAD", "OPTIONS")]
    # What one route stores of a made-up request may make another fail, so those that get none go first.
    return sorted(own, key=lambda each: (Parameters(session, each).reads_request, each.method != "GET"))


def _route_evidence(session: Session, logged: Logged, call: RouteCall, reads_request: bool) -> Evidence | None:
    """Return the evidence for a route's exception. It is not certain if the made-up request may have caused it."""
    if (found := logged_evidence(session, logged)) is None:
        return None
    raised = logged.error
    # `save(**body)` is a wrong call for each body but the one that the pack's script sends.
    around = syntax_at(session, raised.frames[-1]) if reads_request and is_wrong_call(raised) else ()
    spreads = any(isinstance(each, ast.Call) and any(not one.arg for one in each.keywords) for each in around)
    # `getattr(nodes, name)` and `open(name)` fail on a made-up name as they would on one that the code spells.
    texts = (re.escape(value) for value in call.values.values() if value and isinstance(value, str))
    quotes = not raised.is_a("NameError") and any(re.search(rf"['/]{text}'", raised.message) for text in texts)
    return replace(found, certain=False) if spreads or quotes else allowing_optional_packages(session, found, raised)


class _RouteCheck:
    """Sends the made-up requests to one route, and judges its answers."""

    def __init__(
        self, session: Session, runtime: Runtime, route: Route, marker_files: Markers, pool: ThreadPoolExecutor
    ) -> None:
        self._session, self._runtime, self._route = session, runtime, route
        self._markers, self._pool = marker_files, pool
        self._server = runtime.server()
        self._name = f"The route {route.method} {route.path}"
        self._parameters = Parameters(session, route)

    def run(self) -> Iterator[Evidence]:
        """Yield the route's faults. The calls end with the first that is slow, or that reaches a marker file."""
        mark, deadline = self._server.observations.mark(), time.monotonic() + _MOST_SECONDS
        self._server.take_logged()
        for call in chain(self._parameters.ordinary(), self._parameters.with_paths(self._markers.paths)):
            answer = self._send(call)
            if self._server.has_ended:  # A pack may have a route that restarts ComfyUI.
                self._runtime.stop()
                return
            yield from self._failures(call, answer)
            # The first call may import a library, which happens only once.
            if answer.blocked_at and (answer.status is None or self._send(call).blocked_at):
                message = f"{self._name} keeps ComfyUI from answering any other request for over {_BLOCKING_SECONDS} s."
                yield self._blocking(message, call, answer.blocked_at)
                deadline = 0
            if effect := self._markers.effect_of(answer.body):
                yield self._escape(call, effect)
            if answer.status is None and answer.blocked_at:
                self._runtime.stop()
            if answer.status is None or time.monotonic() > deadline or effect not in (None, "lists a folder"):
                break
        for seen in self._server.observations.since(mark):
            if isinstance(seen, SideEffect) and seen.effect == "blocking":
                message = f"{self._name} waits for {seen.what}, and ComfyUI answers no other request meanwhile."
                yield self._blocking(message, None, seen)

    def _send(self, call: RouteCall) -> _Answer:
        api, asked = self._server.api, call.request()

        def fetch() -> _Answer:
            with suppress(requests.RequestException), requests.Session() as http:
                http.trust_env = False
                options: dict[str, Any] = {"timeout": _MOST_SECONDS / 2, "stream": True, "allow_redirects": False}
                with http.request(**asked | options | {"url": api.base_url + asked["url"]}) as response:
                    return _Answer(response.status_code, next(response.iter_content(_MOST_BYTES), b""))
            return _Answer(None)

        answer, blocked_at = self._pool.submit(fetch), None
        while not (wait([answer], _QUICK_SECONDS).done or blocked_at):
            try:
                api.session.get(f"{api.base_url}/prompt", timeout=_BLOCKING_SECONDS)
            except requests.Timeout:
                loop = next((each for each in self._server.stacks().split("\n\n") if "in run_forever" in each), "")
                blocked_at = self._session.innermost(frames_in(loop)[::-1])
            except requests.RequestException:
                break
        return replace(answer.result(), blocked_at=blocked_at)

    def _failures(self, call: RouteCall, answer: _Answer) -> Iterator[Evidence]:
        """Yield the evidence for a status 500, which says little unless no request could have avoided it."""
        logged = [each for each in self._server.take_logged() if each.route]
        reads_request = self._parameters.reads_request
        raised = [found for each in logged if (found := _route_evidence(self._session, each, call, reads_request))]
        hint = "Check the request's values, and answer a wrong one with status 400 and a message."
        made_up = Evidence("route-raised", "", hint, input="blank", **self._session.location(self._route))
        for found in raised or ([made_up] if answer.status == requests.codes.server_error else []):
            found = replace(found, detail=f"The request: {call}\n\n{found.detail or ''}".strip())
            if raised and (found.certain or not reads_request):
                yield replace(found, input="generated")
            elif not found.need:
                yield replace(made_up, detail=found.detail, cause=f"{self._route.method} {self._route.path}")

    def _escape(self, call: RouteCall, effect: str) -> Evidence:
        return Evidence(
            "route-path-escape",
            f"{self._name} {effect} outside ComfyUI's own folders, if the request names it.",
            _ESCAPE_HINT,
            detail=f"The request: {call}\nThat path leads to a marker that comfy-test had put in the lane.",
            cause=(self._route.key, effect),
            effect="harmless" if effect == "lists a folder" else None,  # A folder picker is meant to do that.
            **self._session.location(self._route),
        )

    def _blocking(self, message: str, call: RouteCall | None, place: Frame | SideEffect) -> Evidence:
        detail, where = f"The request: {call}" if call else None, self._session.location(place)
        return Evidence(
            "route-blocks-server", message, _BLOCKING_HINT, detail=detail, cause=("blocks", *where.values()), **where
        )
