"""HTTP requests from the host, with the user's proxy and certificate authorities."""

from __future__ import annotations

import os
from collections.abc import Mapping

import requests
from requests.utils import get_environ_proxies

from comfy_test.host.io.git import with_public_authorities
from comfy_test.host.settings.sources import Sources

_ANSWER_SECONDS = 30


def get(
    url: str, sources: Sources, headers: Mapping[str, str] | None = None, untrusted: bool = False
) -> requests.Response:
    """Return the streamed response to a GET. Set `untrusted` for a URL from a pack, which gets no ~/.netrc login."""
    proxies = dict.fromkeys(("http", "https"), sources.proxy) if sources.proxy else get_environ_proxies(url)
    bundle = with_public_authorities(sources.ca_bundle) if sources.ca_bundle else os.environ.get("REQUESTS_CA_BUNDLE")
    with requests.Session() as session:
        session.trust_env = not untrusted
        verify = str(bundle) if bundle else True
        return session.get(url, headers=headers, stream=True, timeout=_ANSWER_SECONDS, proxies=proxies, verify=verify)
