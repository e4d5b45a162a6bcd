"""The variables that enter a lane, and what of them no output may show."""

from __future__ import annotations

from urllib.parse import unquote

from comfy_test.host.journal import pattern_of
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.request import Request
from comfy_test.model.config import PeerPack

WHEELS = "/inbox/wheels"


def environment_for(request: Request, config: PackConfig) -> dict[str, str]:
    env = request.sources.proxy_environment()
    if env:
        direct = ",".join(filter(None, ["127.0.0.1,localhost", env.get("no_proxy")]))
        env |= {"no_proxy": direct, "NO_PROXY": direct}
    if index := request.sources.package_index:
        env |= {"PIP_INDEX_URL": index, "UV_DEFAULT_INDEX": index}
    if extra := " ".join(config.test.extra_pip_indices):
        env |= {"PIP_EXTRA_INDEX_URL": extra, "UV_EXTRA_INDEX_URL": extra}
    if request.local_wheels:
        env |= {"PIP_FIND_LINKS": WHEELS, "UV_FIND_LINKS": WHEELS}
    return env | config.env_vars | request.env | request.secrets


def secrets_of(request: Request, config: PackConfig) -> list[str]:
    """What no output may show: the named secrets, and the credentials in any URL that the run is given."""
    urls = [request.pack, *config.test.extra_pip_indices, *(peer.repo for peer in config.peers.values())]
    beside = (*config.test.neighbours, *(neighbour.source for neighbour in request.neighbours))
    urls += [peer.repo for peer in beside if isinstance(peer, PeerPack)]
    urls += [model.url for model in config.test.models.values() if model.url]
    return [*request.secrets.values(), *request.sources.logins(*urls)]


def mask_for(request: Request, config: PackConfig) -> str | None:
    """Only for secrets that the lane is given anyway."""
    given = [form for value in environment_for(request, config).values() for form in (value, unquote(value))]
    pattern = pattern_of(secret for secret in secrets_of(request, config) if any(secret in value for value in given))
    return pattern.pattern if pattern else None
