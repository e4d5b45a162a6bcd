"""The variables that enter a lane, and what of them no output may show."""

from __future__ import annotations

from collections.abc import Iterable
from urllib.parse import unquote

from comfy_test.host.egress import proxy_variables
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.request import Request
from comfy_test.model.config import PeerPack
from comfy_test.model.secrets import is_secret_variable, secrets_in
from comfy_test.model.workflow import Workflow

WHEELS = "/inbox/wheels"


def environment_for(request: Request, config: PackConfig) -> dict[str, str]:
    env = proxy_variables(request)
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
    """What no output may show: the secret variables, and the credentials in any URL that the run is given."""
    urls = [request.pack, *config.test.extra_pip_indices, *(peer.repo for peer in config.peers.values())]
    beside = (*config.test.neighbours, *(neighbour.source for neighbour in request.neighbours))
    urls += [peer.repo for peer in beside if isinstance(peer, PeerPack)]
    urls += [model.url for model in config.test.models.values() if model.url]
    values = [*request.secrets.values(), *(v for name, v in config.env_vars.items() if is_secret_variable(name, v))]
    return [*values, *request.sources.logins(*urls, *values)]


def secrets_in_lane(request: Request, config: PackConfig, workflows: Iterable[Workflow]) -> tuple[str, ...]:
    """The secrets that the lane is given anyway, in its variables and its workflows. It is told of no other."""
    given = [form for value in environment_for(request, config).values() for form in (value, unquote(value))]
    in_variables = (secret for secret in secrets_of(request, config) if any(secret in value for value in given))
    in_workflows = (secret for workflow in workflows for secret in secrets_in(workflow.graph))
    return tuple(sorted({*in_variables, *in_workflows} - {""}))
