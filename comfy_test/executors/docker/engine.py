"""Connects to a Docker engine, and turns its errors into messages for the user.

It reads the user's registry logins so that a faulty credential helper stops nothing that needs no login.
"""

from __future__ import annotations

import logging
import os
import shutil
import warnings
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from typing import Any

import docker
import requests
import urllib3
from docker import DockerClient
from docker.auth import AuthConfig
from docker.context import ContextAPI
from docker.context.config import get_current_context_name
from docker.errors import APIError, DockerException, ImageNotFound, create_api_error_from_http_exception

from comfy_test.errors import BrokenError
from comfy_test.executors.docker.ssh import client_over_ssh
from comfy_test.model.finding import size_text

MANAGED = "comfy-test.managed"
RUN = "comfy-test.run"
LEAST_MEMORY_GIB = 3.5
"""The memory that one lane needs. An idle ComfyUI and Chromium use half of it."""

WRONG_ENGINE = {
    "linux": "The Docker engine is in Windows-container mode and this lane is a Linux image: "
    "choose 'Switch to Linux containers' in Docker Desktop's menu.",
    "windows": "This lane is a Windows image, and the Docker engine runs Linux containers. On Windows, choose 'Switch "
    "to Windows containers' in Docker Desktop's menu. Anywhere, use windows-wine-cpu or windows-wine-portable-cpu.",
}

ENGINE_ERRORS = (DockerException, requests.RequestException, urllib3.exceptions.HTTPError)
_CALL_SECONDS = 600  # Importing an image or copying a large pack is one call.
_CONNECT_SECONDS = 20
_PACKED_AND_UNPACKED = 1.6


@contextmanager
def engine(needed: str | None = "linux") -> Iterator[DockerClient]:
    """Yield a client of the user's Docker engine, and raise every engine error as a BrokenError.

    `needed` is the operating system that the engine must run. None accepts any.
    """
    address, context = _chosen()
    try:
        if address.startswith("ssh://"):
            client = client_over_ssh(address, _CONNECT_SECONDS)
        else:
            client = docker.from_env(timeout=_CONNECT_SECONDS)
        system = client.info().get("OSType")
    except ENGINE_ERRORS as error:
        raise BrokenError(_why_absent(error, address, context)) from None
    tolerate_helpers(client)
    with closing(client):
        if needed and system != needed:
            raise BrokenError(WRONG_ENGINE[needed])
        client.api.timeout = _CALL_SECONDS
        with engine_errors():
            yield client


@contextmanager
def engine_errors() -> Iterator[None]:
    """Raise the Docker client's errors inside the block as a BrokenError."""
    try:
        yield
    except APIError as error:
        raise BrokenError(f"The Docker engine refused a request: {error.explanation or error}") from error
    except ENGINE_ERRORS as error:
        raise BrokenError(f"The connection to the Docker engine was lost: {error}") from error


def memory_of(client: DockerClient, lanes: int = 1) -> int:
    """Return the bytes of memory for each of `lanes` parallel lanes. Raise BrokenError if there is too little."""
    total = int(client.info()["MemTotal"])
    if total < LEAST_MEMORY_GIB * 2**30:
        raise BrokenError(
            f"The Docker engine has {size_text(total)} of memory and a lane needs {LEAST_MEMORY_GIB} GiB: "
            "give it more (in Docker Desktop, under Settings > Resources)."
        )
    if total < lanes * LEAST_MEMORY_GIB * 2**30:
        raise BrokenError(
            f"The Docker engine has {size_text(total)} of memory and each lane needs {LEAST_MEMORY_GIB} GiB: "
            f"lower --jobs to {int(total / 2**30 / LEAST_MEMORY_GIB)}."
        )
    return total // lanes


def architecture_of(client: DockerClient) -> str:
    """Return the engine's CPU architecture, such as amd64 or arm64."""
    return str(client.version()["Arch"])


def disk_factor(client: DockerClient) -> float:
    """Return how many times its own size a built image takes on disk.

    The containerd image store also keeps a compressed copy of each layer.
    """
    status = dict(client.info().get("DriverStatus") or ())
    return _PACKED_AND_UNPACKED if "containerd" in status.get("driver-type", "") else 1.0


def image_id(client: DockerClient, name: str) -> str | None:
    """Return the id of an image, or None if the engine doesn't have it."""
    try:
        return str(client.images.get(name).id)
    except ImageNotFound:
        return None


def archive_from(client: DockerClient, container: str, path: str) -> Generator[bytes]:
    """Yield a tar archive of a path in a container. Close the generator to cancel the download.

    Until it is closed, the engine locks the container, even against removal. The client's own `get_archive` has no way
    to close the connection.
    """
    api = client.api
    url = f"{api.base_url}/v{api.api_version}/containers/{container}/archive"
    headers = {"Accept-Encoding": "identity"}
    with api.get(url, params={"path": path}, headers=headers, stream=True, timeout=api.timeout) as answer:
        if answer.status_code == requests.codes.not_found:
            raise FileNotFoundError(path)
        if not answer.ok:
            create_api_error_from_http_exception(requests.HTTPError(response=answer))
        yield from answer.iter_content(1 << 20)


def commit(client: DockerClient, container: str, config: Mapping[str, Any], changes: str | None) -> str:
    """Save a container as an image with no name, and return its id.

    The client's own `commit` has a time limit, which a layer of many gigabytes can exceed.
    """
    api = client.api
    url, query = f"{api.base_url}/v{api.api_version}/commit", {"container": container, "changes": changes}
    answer = api.post(url, params=query, json=config, timeout=None)
    if not answer.ok:
        create_api_error_from_http_exception(requests.HTTPError(response=answer))
    return str(answer.json()["Id"])


def configured_proxies(client: DockerClient) -> dict[str, str]:
    """Return the proxy variables in the user's Docker config, which the engine's builder gives to each step."""
    api: Any = client.api
    return dict(api._proxy_configs.get_environment())


def output_of(client: DockerClient, exec_id: str) -> Generator[bytes]:
    """Start an exec that was created, yield its output, and close its connection.

    The Docker client would leave the connection open until the garbage collector runs.
    """
    stream: Any = client.api.exec_start(exec_id, stream=True)
    with stream._response:  # The stream's own `close` leaves this open, and raises over SSH.
        for chunk in stream:  # noqa: UP028 - `yield from` would call that `close`.
            yield chunk


def _chosen() -> tuple[str, str | None]:
    """Return the engine's address (empty for the default engine), and the Docker context that named it."""
    if address := os.environ.get("DOCKER_HOST"):
        return address, None
    name = os.environ.get("DOCKER_CONTEXT") or get_current_context_name()
    if name == "default":
        return "", None
    with suppress(DockerException):
        if context := ContextAPI.get_context(name):
            return context.Host or "", name
    # The client would go on to the default engine, which the user did not choose.
    raise BrokenError(f"The Docker context {name} can't be read. Choose one of `docker context ls`.")


def _why_absent(error: Exception, address: str, context: str | None) -> str:
    at = (f" at {address}" if address else "") + (f", which the Docker context {context} names" if context else "")
    if address.startswith("ssh://"):
        if not shutil.which("ssh"):
            return f"The ssh program is needed to reach the Docker engine{at}. Install OpenSSH's client."
        return f"No Docker engine answers{at}: check that `ssh {address} docker version` works with no prompt."
    # The client flattens the cause into text. The last is Windows' wording, for a named pipe.
    if any(sign in str(error) for sign in ("Permission denied", "Access is denied")):
        return (
            f"This user has no permission to use the Docker engine's socket{at}: "
            "join the docker group (sudo usermod -aG docker $USER) and log in again."
        )
    if context:
        return f"No Docker engine answers{at}: start that engine, or choose another with `docker context use`."
    return f"No Docker engine answers{at}: install or start Docker, or set DOCKER_HOST to an engine that is running."


class _Logins(AuthConfig):
    def get_all_credentials(self) -> dict[str, Any]:
        """Return no logins for a build. Every `FROM` here names a local or a public image, which needs none."""
        return {}

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The client warns of an absent helper before it raises.
                return super().resolve_authconfig(registry)
        except (DockerException, ValueError, LookupError, TypeError) as error:  # A helper that prints no login.
            _warn(str(self.get_credential_store(registry)), registry, str(error.__cause__ or error).rstrip("."))
            return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)


def tolerate_helpers(client: DockerClient) -> None:
    """Make the client warn and continue without the login when a credential helper fails."""
    api: Any = client.api
    api._auth_configs = _Logins(api._auth_configs)


@cache
def _warn(helper: str, registry: str | None, cause: str) -> None:
    logging.getLogger(__name__).warning(
        "The credential helper docker-credential-%s failed (%s), so %s is used with no login.",
        helper,
        " ".join(cause.split()),
        registry,
    )
