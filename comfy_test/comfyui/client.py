"""A client for ComfyUI's HTTP API. Custom hooks get it as `ctx.api`."""

from __future__ import annotations

import copy
import time
import uuid
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import requests

from comfy_test.comfyui.progress import Progress
from comfy_test.comfyui.socket import MessageSocket
from comfy_test.errors import ServerError, TestTimeoutError, VerificationError, WorkflowError
from comfy_test.model.workflow import Json

VALIDATE_ONLY = "comfy_test_validate_only"
"""A key of a prompt's extra data. /prompt validates such a prompt, and the probe keeps it out of the queue."""


@dataclass(frozen=True)
class Answer:
    """The response of /prompt. Status 200 with node errors means a partial run, which counts as a refusal too."""

    status: int
    body: Json

    @property
    def prompt_id(self) -> str | None:
        """The id of the queued prompt, or None if the server queued nothing."""
        return self.body.get("prompt_id") if self.status == requests.codes.ok else None

    @property
    def node_errors(self) -> Json:
        """The validation errors of each node, by node id."""
        return self.body.get("node_errors") or {}

    @property
    def accepted(self) -> bool:
        """Whether the server queued the whole prompt, with no node errors."""
        return self.prompt_id is not None and not self.node_errors

    @property
    def error(self) -> Json:
        """The response's top-level error as a dict. If the response has none, a message gives the HTTP status."""
        error = self.body.get("error")
        return error if isinstance(error, dict) else {"message": error or f"/prompt answered {self.status}"}

    def __str__(self) -> str:
        faults = [
            f"{node.get('class_type')} (node {node_id}): {fault.get('message')}: {fault.get('details')}"
            for node_id, node in self.node_errors.items()
            for fault in node.get("errors", ())
        ]
        return "; ".join(faults) or str(self.error.get("message"))


def input_name_of(error: Json) -> str | None:
    """Return the name of the input that a node's validation error is about, or None if it names none."""
    name: str | None = (error.get("extra_info") or {}).get("input_name")
    return name


class ComfyUIClient:
    """A client for one ComfyUI server. Its methods raise ServerError if the server fails or does not answer."""

    def __init__(self, base_url: str, seconds: float = 120) -> None:
        self.base_url = base_url
        self.session = requests.Session()
        self.session.trust_env = False  # Requests to 127.0.0.1 must not go through a proxy.
        self._seconds = seconds

    def within(self, seconds: float) -> ComfyUIClient:
        """Return a copy of this client whose requests time out after `seconds`. It reuses the same connections."""
        other = copy.copy(self)
        other._seconds = seconds
        return other

    def health_check(self) -> bool:
        """Return whether the server answers a request."""
        try:
            self.get_system_stats()
        except ServerError:
            return False
        return True

    def get_system_stats(self) -> Json:
        """Return the server's versions, devices and memory, from /system_stats."""
        return dict(self._json("GET", "/system_stats"))

    def get_object_info(self) -> Json:
        """Return the definition of every registered node by its id, from /object_info."""
        return dict(self._json("GET", "/object_info"))

    def get_queue(self) -> Json:
        """Return the running and the pending prompts, from /queue."""
        return dict(self._json("GET", "/queue"))

    def get_history(self, prompt_id: str) -> Json | None:
        """Return a prompt's entry in the history, or None if the prompt has not ended."""
        return dict(self._json("GET", f"/history/{prompt_id}")).get(prompt_id)

    def get_scripts(self) -> list[str]:
        """Return the URL paths of the extension scripts that the frontend loads."""
        return list(self._json("GET", "/extensions"))

    def get_node_replacements(self) -> dict[str, list[Json]]:
        """Return the possible replacements for each old node id. A ComfyUI from before 2026 has none."""
        response = self._ask("GET", "/node_replacements", check=False)
        return dict(response.json()) if response.ok else {}

    def get_settings(self) -> Json:
        """Return the frontend settings that the server stores."""
        return dict(self._json("GET", "/settings"))

    def put_settings(self, settings: Mapping[str, Any]) -> None:
        """Store frontend settings on the server, and keep those that `settings` does not name."""
        self._ask("POST", "/settings", settings)

    def interrupt(self) -> None:
        """Ask the server to interrupt the prompt that is running."""
        self._ask("POST", "/interrupt", {})

    def free_memory(self, unload_models: bool = True) -> None:
        """Ask the server to clear its cache and, by default, to unload its models."""
        self._ask("POST", "/free", {"unload_models": unload_models, "free_memory": True})

    def post_prompt(self, prompt: Json, client_id: str | None = None, extra: Json | None = None) -> Answer:
        """Post an API-format prompt and return the server's response, even if that is a refusal."""
        body = {"prompt": prompt, "extra_data": extra or {}, **({"client_id": client_id} if client_id else {})}
        response = self._ask("POST", "/prompt", body, check=False)
        try:
            return Answer(response.status_code, response.json())
        except requests.JSONDecodeError:
            return Answer(response.status_code, {})

    def judge_prompt(self, prompt: Json) -> Answer:
        """Have the server validate a prompt without running it, and return the response. This needs the probe."""
        return self.post_prompt(prompt, extra={VALIDATE_ONLY: True})

    def queue_prompt(self, prompt: Json) -> str:
        """Queue an API-format prompt and return its id. Raise WorkflowError if the server refuses it."""
        return _id_of(self.post_prompt(prompt))

    def validate_prompt(self, prompt: Json) -> None:
        """Validate a prompt without running it, and raise WorkflowError if the server refuses it."""
        _id_of(self.judge_prompt(prompt))

    def verify_nodes(self, ids: Iterable[str]) -> None:
        """Raise VerificationError unless the server has a node for each of the ids."""
        if missing := sorted(set(ids) - set(self.get_object_info())):
            raise VerificationError(f"Not on the server: {', '.join(missing)}")

    def execute_workflow(
        self,
        prompt: Json,
        timeout: float = 120,
        log_callback: Callable[[str], None] | None = None,
        extra: Json | None = None,
    ) -> Progress:
        """Run an API-format workflow to its end, and return what happened.

        An exception in a node is part of the result. A refusal by the server raises WorkflowError.
        """
        deadline = time.monotonic() + timeout
        with MessageSocket(self.base_url, uuid.uuid4().hex) as socket:
            progress = Progress(_id_of(self.post_prompt(prompt, socket.client_id, extra)))
            while not progress.finished:
                if socket.down_seconds:
                    raise ServerError("ComfyUI closed its socket while the workflow ran.")
                if time.monotonic() > deadline:
                    self.interrupt()
                    raise TestTimeoutError(f"The workflow did not finish in {timeout:g} s.")
                for message in socket.receive(0.2):
                    if (started := progress.take(message)) and log_callback:
                        log_callback(f"Executing node {started}")
        return progress

    def _json(self, method: str, route: str) -> Any:
        try:
            return self._ask(method, route).json()
        except requests.JSONDecodeError as error:
            raise ServerError(f"ComfyUI's answer to {route} is not JSON.") from error

    def _ask(self, method: str, route: str, body: Any = None, check: bool = True) -> requests.Response:
        try:
            response = self.session.request(method, self.base_url + route, json=body, timeout=self._seconds)
        except requests.RequestException as error:
            raise ServerError(f"ComfyUI did not answer {route}.", str(error)) from error
        if check and not response.ok:
            raise ServerError(f"ComfyUI answered {route} with {response.status_code}.", response.text[:500])
        return response


def _id_of(answer: Answer) -> str:
    if not answer.accepted:
        raise WorkflowError(f"ComfyUI refused the workflow: {answer}")
    return str(answer.prompt_id)
