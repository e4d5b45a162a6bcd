"""The sources of all downloads. Each source is a setting, and comfy-test never switches to another by itself."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass, fields
from pathlib import Path

from platformdirs import user_cache_path

from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.settings.env import value_of
from comfy_test.model.secrets import credentials_in as credentials_in
from comfy_test.model.secrets import logins_in
from comfy_test.model.secrets import without_credentials as without_credentials

BOOTSTRAP = "bootstrap"
"""The value of the base image that means to build one from a Debian mirror."""
PACKAGE_INDEX = "package-index"
"""The value of the torch index that means to install torch from the package index."""

_PROXY_VARIABLES = ("http_proxy", "https_proxy", "all_proxy", "no_proxy")
_REGISTRY = re.compile(r"[A-Za-z0-9][\w.-]*(:\d+)?(/[a-z0-9]+([._-]+[a-z0-9]+)*)*", re.ASCII)


@dataclass(frozen=True)
class Sources:
    """The user's download sources. None means the default from images/pins.yaml, or the client's own default."""

    base_image: str | None = None
    debian_mirror: str | None = None
    torch_index: str | None = None
    package_index: str | None = None
    comfyui_repo: str | None = None
    comfyui_date: str | None = None
    ca_bundle: Path | None = None
    proxy: str | None = None
    conda_channel: str | None = None
    registry: str | None = None
    portable_releases: str | None = None
    windows_base_image: str | None = None
    comfy_registry: str | None = None

    def __post_init__(self) -> None:
        if self.registry and not _REGISTRY.fullmatch(self.registry):
            raise ConfigError(
                f"{setting('registry')} takes a host and a lower-case path, such as ghcr.io/ann/comfy-test, with no "
                "scheme, login, tag or last slash. For a login, run `docker login`."
            )

    @classmethod
    def from_variables(cls) -> Sources:
        """Return the sources that the COMFY_TEST_* variables set."""
        values = {field.name: value_of(field.name.upper()) for field in fields(cls)}
        bundle = Path(named).expanduser() if (named := values.pop("ca_bundle")) else None
        if bundle and not bundle.is_file():
            raise ConfigError(f"{setting('ca_bundle')} names {bundle}, which is not a file.")
        return cls(**values, ca_bundle=bundle)

    def logins(self, *more: str) -> list[str]:
        """Return the credentials in the URLs of the sources, the proxy and `more`, which no output may show."""
        return logins_in([*map(str, vars(self).values()), *self.proxy_environment().values(), *more])

    def proxy_environment(self) -> dict[str, str]:
        """Return the proxy variables from --proxy, or else from this shell, in both lower and upper case."""
        found = {name: os.environ.get(name) or os.environ.get(name.upper()) for name in _PROXY_VARIABLES}
        if self.proxy:
            found.update(http_proxy=self.proxy, https_proxy=self.proxy)
        return {spelling: value for name, value in found.items() if value for spelling in (name, name.upper())}


def setting(field: str) -> str:
    """Return a setting's flag and variable, as messages name them."""
    return f"--{field.replace('_', '-')} (COMFY_TEST_{field.upper()})"


def cache_folder() -> Path:
    """Return comfy-test's cache folder, and create it if it is missing."""
    folder = Path(value_of("CACHE_DIR") or user_cache_path("comfy-test")).expanduser().absolute()
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise BrokenError(
            f"The cache folder {folder} can't be made: {error.strerror}. Name another in COMFY_TEST_CACHE_DIR."
        ) from None
    return folder
