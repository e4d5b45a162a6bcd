"""The user's registry logins, read so that a faulty credential helper stops nothing that needs no login."""

from __future__ import annotations

import logging
import warnings
from functools import cache
from typing import Any

from docker import DockerClient
from docker.auth import AuthConfig
from docker.errors import DockerException


class _Logins(AuthConfig):
    def get_all_credentials(self) -> dict[str, Any]:
        """The client sends these with a build. Every `FROM` here names a local or a public image, which needs none."""
        return {}

    def resolve_authconfig(self, registry: str | None = None) -> Any:
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # The client warns of an absent helper before it raises.
                return super().resolve_authconfig(registry)
        except (DockerException, ValueError, LookupError, TypeError) as error:  # The last three: it printed no login.
            _warn(str(self.get_credential_store(registry)), registry, str(error.__cause__ or error).rstrip("."))
            return AuthConfig({"auths": self.auths}).resolve_authconfig(registry)


def tolerate_helpers(client: DockerClient) -> None:
    api: Any = client.api
    api._auth_configs = _Logins(api._auth_configs)


@cache
def _warn(helper: str, registry: str | None, cause: str) -> None:
    logging.getLogger(__name__).warning(
        "The credential helper docker-credential-%s failed (%s), so %s is asked without its login.",
        helper,
        " ".join(cause.split()),
        registry,
    )
