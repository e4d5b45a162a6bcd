"""A lane's environment variables, the secrets that no output may show, and the addresses that it may reach.

A lane may reach public addresses, the sources that the user configured, and whatever --allow-egress names.
"""

from __future__ import annotations

import socket
from collections.abc import Iterable, Iterator
from ipaddress import ip_address, ip_network
from urllib.parse import unquote

import psutil

from comfy_test.executors.base import Egress
from comfy_test.host.pack.config import PackConfig
from comfy_test.host.request import Request
from comfy_test.host.settings.lanes import lanes
from comfy_test.host.settings.limits import EVERYWHERE, servers_in
from comfy_test.model.config import PeerPack
from comfy_test.model.lane import lane_named
from comfy_test.model.secrets import is_secret_variable, secrets_in
from comfy_test.model.workflow import Workflow

WHEELS = "/inbox/wheels"
# A network may answer these names with a mirror at a private address.
_DEFAULT_HOSTS = ("pypi.org", "files.pythonhosted.org", "download.pytorch.org", "github.com", "huggingface.co")
_FIRST_RELAY_PORT = 8190


def environment_for(request: Request, config: PackConfig) -> dict[str, str]:
    """Return a lane's variables. The user's own override those of the config, the indexes and the proxy."""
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
    """Return the values that no output may show: secret variables, and the credentials in any URL of the run."""
    urls = [request.pack, *config.test.extra_pip_indices, *(peer.repo for peer in config.peers.values())]
    beside = (*config.test.neighbours, *(neighbour.source for neighbour in request.neighbours))
    urls += [peer.repo for peer in beside if isinstance(peer, PeerPack)]
    urls += [model.url for model in config.test.models.values() if model.url]
    values = [*request.secrets.values(), *(v for name, v in config.env_vars.items() if is_secret_variable(name, v))]
    return [*values, *request.sources.logins(*urls, *values)]


def secrets_in_lane(request: Request, config: PackConfig, workflows: Iterable[Workflow]) -> tuple[str, ...]:
    """Return the secrets that a lane has anyway, in its variables and workflows. It is sent no other secret."""
    given = [form for value in environment_for(request, config).values() for form in (value, unquote(value))]
    in_variables = (secret for secret in secrets_of(request, config) if any(secret in value for value in given))
    in_workflows = (secret for workflow in workflows for secret in secrets_in(workflow.graph))
    return tuple(sorted({*in_variables, *in_workflows} - {""}))


def egress_for(request: Request) -> Egress:
    """Return a lane's network rules. Addresses from the pack are ignored, because a pack could name the host."""
    sources = request.sources
    indexes = (sources.package_index, sources.torch_index, sources.debian_mirror, sources.conda_channel)
    allowed = [*((host, 443) for host in _DEFAULT_HOSTS), *servers_in(*filter(None, indexes)), *request.allow_egress]
    return Egress(
        allowed=tuple(dict.fromkeys(allowed)),
        denied=tuple(dict.fromkeys(_own_networks())),
        proxies=tuple((port, _with_scheme(url)) for url, port in _relay_ports(request).items()),
        firewall=not set(EVERYWHERE) <= set(request.allow_egress),
    )


def proxy_variables(request: Request) -> dict[str, str]:
    """Return the lane's proxy variables. They name the guard's relay, which has the proxy's address and login."""
    variables, ports = request.sources.proxy_environment(), _relay_ports(request)
    images = (lane_named(name, lanes()).image for name in request.lanes)
    if not ports or request.native or any(image and image.engine == "windows" for image in images):
        return variables  # These lanes have no guard.
    for name, url in variables.items():
        if name.lower() != "no_proxy":
            scheme = url.partition("://")[0] if url.startswith("socks") else "http"
            variables[name] = f"{scheme}://127.0.0.1:{ports[url]}"
    return variables


def _relay_ports(request: Request) -> dict[str, int]:
    urls = {url for name, url in request.sources.proxy_environment().items() if name.lower() != "no_proxy"}
    return {url: port for port, url in enumerate(sorted(urls), _FIRST_RELAY_PORT)}


def _with_scheme(url: str) -> str:
    return url if "://" in url else f"http://{url}"


def _own_networks() -> Iterator[str]:
    """Yield the networks of this machine's interfaces. A server's are public, and so are most IPv6 networks."""
    for address in (each for addresses in psutil.net_if_addrs().values() for each in addresses):
        if address.family in (socket.AF_INET, socket.AF_INET6):
            own = ip_address(address.address.partition("%")[0])
            bits = int(ip_address(address.netmask)).bit_count() if address.netmask else 0
            network = ip_network((own, bits or own.max_prefixlen), strict=False)
            yield str(own if network.overlaps(ip_network("198.18.0.0/15")) else network)  # See guard.PRIVATE.
