"""Connects to a cluster through the official Kubernetes client.

The client's generated classes are not used: importing them takes 90 MB and two seconds, and plain dicts are enough.
"""

from __future__ import annotations

import json
import os
import ssl
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import urllib3
import websocket
import yaml
from kubernetes import config
from kubernetes.client import ApiClient, ApiException, Configuration
from kubernetes.stream import ws_client
from tenacity import Retrying, retry_if_exception_type

from comfy_test.errors import BrokenError, ConfigError

Document = dict[str, Any]
_Answer = TypeVar("_Answer")

OUTAGE_SECONDS = 120
"""How long to keep retrying an API server that has answered before."""
WATCH_SECONDS = 60
_ANSWER_SECONDS = 20
_UNAUTHORIZED = 401
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
_GROUPS = {"jobs": "/apis/batch/v1"}


class RefusedError(BrokenError):
    """The API server refused a request, with this HTTP status and cause."""

    def __init__(self, status: int, cause: str) -> None:
        advice = {
            401: " Log in to the cluster again.",
            403: " `comfy-test k8s manifests` prints the rights that are needed.",
        }
        super().__init__(f"The cluster refused a request: {cause.rstrip('.')}.{advice.get(status, '')}")
        self.status, self.cause = status, cause


class DroppedError(Exception):
    """A connection failed, and a retry may succeed."""

    def __init__(self, cause: object, retry_after: int = 1) -> None:
        super().__init__(cause)
        self.retry_after = retry_after
        """The seconds to wait before a retry."""


retrying = partial(Retrying, retry=retry_if_exception_type(DroppedError), reraise=True)
"""Repeats a call whose connection drops, and raises the last `DroppedError` when it gives up."""


class Api:
    """A client for one namespace of a cluster. It retries during an outage, and renews expired credentials."""

    def __init__(
        self,
        kubeconfig: Path | None = None,
        context: str | None = None,
        namespace: str | None = None,
        while_waiting: Callable[[], object] = lambda: None,
    ) -> None:
        """Read the cluster's credentials. `while_waiting` is called during each wait, and may raise to end it."""
        self._client, context, usual = _connect(kubeconfig, context)
        # The context is named from here on, since the user may switch the current one during a sweep.
        self._reconnect, self._renewing = partial(_connect, kubeconfig, context), threading.Lock()
        self.namespace, self.while_waiting, self._has_answered = namespace or usual, while_waiting, False
        websocket.setdefaulttimeout(_ANSWER_SECONDS)  # The client's own way to an exec takes no deadline.

    def call(self, method: str, resource: str, body: Document | None = None, **query: str) -> Document:
        """Send a request and return its answer. It is retried during an outage, so it must be safe to repeat.

        `resource` is one of the namespace's, or else a whole path that starts with a slash.
        """
        deadline = time.monotonic() + OUTAGE_SECONDS
        while True:
            try:
                return self.once(method, resource, body, **query)
            except DroppedError as error:
                if not self._has_answered or time.monotonic() > deadline:
                    raise self.unreachable(error) from None
                seconds = error.retry_after
            for _ in range(seconds):
                self.while_waiting()
                time.sleep(1)

    def once(self, method: str, resource: str, body: Document | None = None, **query: str) -> Document:
        """Send a request once, and return its answer. Raise DroppedError if the connection fails."""
        try:
            return dict(json.loads(self._open(method, resource, body, query, _ANSWER_SECONDS).data))
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise DroppedError(error) from None

    def watch(self, resource: str, **query: str) -> Iterator[Document]:
        """Yield the change events of a resource for up to `WATCH_SECONDS`."""
        query |= {"watch": "true", "timeoutSeconds": str(WATCH_SECONDS)}
        try:
            with closing(self._open("GET", resource, None, query, WATCH_SECONDS + _ANSWER_SECONDS)) as lines:
                yield from map(json.loads, lines)
        except (urllib3.exceptions.HTTPError, ValueError) as error:
            raise DroppedError(error) from None

    def exec(self, pod: str, container: str, command: list[str]) -> websocket.WebSocket:
        """Start a command in a pod's container, and return the WebSocket that carries its input and output."""
        return self._logged_in(lambda: self._exec(pod, container, command))

    def unreachable(self, error: DroppedError) -> BrokenError:
        """Return the error to show the user when the cluster does not answer."""
        cause = str(error).rpartition(">: ")[2].rstrip(".")
        return BrokenError(
            f"The cluster at {self._client.configuration.host} does not answer: {cause}. "
            "Check --kubeconfig and --context, and the network."
        )

    def _logged_in(self, request: Callable[[], _Answer]) -> _Answer:
        """Make a request, and after a 401 read the credentials again and retry it once.

        Reading them again runs an exec plugin again, and rereads a tokenFile.
        """
        used = self._client
        try:
            return request()
        except RefusedError as error:
            if error.status != _UNAUTHORIZED:
                raise
            with self._renewing, suppress(ConfigError):  # The refusal then says to log in again.
                if self._client is used:
                    self._client = self._reconnect()[0]
        return request()

    def _exec(self, pod: str, container: str, command: list[str]) -> websocket.WebSocket:
        query = [("container", container), *((name, "true") for name in ("stdin", "stdout", "stderr"))]
        query += [("command", word) for word in command]
        _, url, headers, *_ = self._request("GET", f"pods/{pod}/exec", None, query)
        try:
            return ws_client.create_websocket(self._client.configuration, ws_client.get_websocket_url(url), headers)  # type: ignore[no-untyped-call, no-any-return]
        except websocket.WebSocketBadStatusException as error:
            cause = _cause_in(error.resp_body or b"") or f"HTTP {error.status_code}"
            if error.status_code in (401, 403):
                raise RefusedError(error.status_code, cause) from None
            raise DroppedError(cause) from None
        except (websocket.WebSocketException, OSError) as error:
            raise DroppedError(error) from None

    def _request(self, method: str, resource: str, body: Document | None, query: list[tuple[str, str]]) -> Any:
        path = f"{_GROUPS.get(resource.partition('/')[0], '/api/v1')}/namespaces/{self.namespace}/{resource}"
        path = resource if resource.startswith("/") else path
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {"Accept": "application/json", "Content-Type": content}
        return self._client.param_serialize(
            method, path, query_params=query, header_params=headers, body=body, auth_settings=["BearerToken"]
        )

    def _open(self, method: str, resource: str, body: Document | None, query: dict[str, str], seconds: int) -> Any:
        return self._logged_in(lambda: self._send(method, resource, body, query, seconds))

    def _send(self, method: str, resource: str, body: Document | None, query: dict[str, str], seconds: int) -> Any:
        _, url, headers, content, _ = self._request(method, resource, body, list(query.items()))
        try:
            answer = self._client.call_api(method, url, headers, content, _request_timeout=(_ANSWER_SECONDS, seconds))
        except ApiException as error:  # The server's certificate isn't trusted.
            raise DroppedError(" ".join(str(error.reason).split())) from None
        self._has_answered, response = True, answer.response
        if response.status < 300:
            return response
        cause = _cause_in(response.data) or f"HTTP {response.status}"
        if response.status == 429 or response.status >= 500:
            asked = response.headers.get("Retry-After", "")
            raise DroppedError(cause, min(max(int(asked), 1), OUTAGE_SECONDS) if asked.isdecimal() else 1)
        raise RefusedError(response.status, cause)


def _cause_in(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, LookupError, TypeError):
        return body.decode(errors="replace").strip()[:300]


def _connect(kubeconfig: Path | None, context: str | None) -> tuple[ApiClient, str | None, str]:
    """Return a client, with the context and the namespace that belong to its credentials."""
    settings = Configuration(retries=urllib3.Retry(False), connection_pool_maxsize=16)
    context, namespace = _load(settings, kubeconfig, context)
    client = ApiClient(settings)
    if settings.verify_ssl:
        # From Python 3.13 on, the strict check refuses the authorities of older EKS and GKE clusters. kubectl doesn't.
        tls = urllib3.util.create_urllib3_context()
        tls.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if not settings.ssl_ca_cert:
            tls.load_default_certs()
        client.rest_client.pool_manager.connection_pool_kw["ssl_context"] = tls
    return client, context, namespace


def _load(settings: Configuration, kubeconfig: Path | None, context: str | None) -> tuple[str | None, str]:
    named = str(kubeconfig or os.environ.get("KUBECONFIG") or "")
    files = named or str(Path.home() / ".kube" / "config")
    present = [file for name in files.split(os.pathsep) if (file := Path(name).expanduser()).is_file()]
    try:
        if documents := [yaml.safe_load(file.read_bytes()) or {} for file in present]:
            # Of several files, kubectl follows the first. The client would follow the last, to another cluster.
            context = context or next(filter(None, (each.get("current-context") for each in documents)), None)
            config.load_kube_config(files, context, settings)  # type: ignore[no-untyped-call]
            contexts = (one for each in documents for one in each.get("contexts") or ())
            chosen = next(one for one in contexts if one["name"] == context)["context"]
            return context, str(chosen.get("namespace") or "default")
        if named or context:
            raise ConfigError(f"There is no kubeconfig at {files}. Check --kubeconfig (KUBECONFIG).")
        if "KUBERNETES_SERVICE_HOST" not in os.environ:
            raise BrokenError(f"No cluster is set up: there is no {files}. Name one with --kubeconfig (KUBECONFIG).")
        config.load_incluster_config(settings)  # type: ignore[no-untyped-call]
        return None, _OWN_NAMESPACE.read_text("ascii").strip()
    except (config.ConfigException, yaml.YAMLError, OSError, TypeError, ValueError, AttributeError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        raise ConfigError(f"The cluster's credentials can't be read ({files}): {cause}.") from None
