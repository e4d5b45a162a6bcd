"""The guard's relay, between a client and a proxy on this machine's loopback. The proxy forwards nothing."""

import base64
import socket
import threading
from contextlib import contextmanager
from urllib.parse import urlsplit

import pytest

from comfy_test.errors import ConfigError
from comfy_test.executors import guard
from comfy_test.host.plan.environment import egress_for
from comfy_test.host.request import Request
from comfy_test.host.settings.limits import egress_in
from comfy_test.host.settings.sources import Sources

ALLOWED = [("127.0.0.1", 443)]


@contextmanager
def relayed(relay, scheme):
    """Yields the lane's end, and the proxy's listener."""
    with socket.create_server(("127.0.0.1", 0)) as proxy, socket.create_server(("127.0.0.1", 0)) as own:
        lane = socket.create_connection(own.getsockname(), timeout=30)
        near = own.accept()[0]
        url = urlsplit(f"{scheme}://me:p%40ssword@127.0.0.1:{proxy.getsockname()[1]}")
        thread = threading.Thread(target=relay, args=(near, url, guard.Policy(ALLOWED, [])), daemon=True)
        thread.start()
        with lane, near:
            yield lane, proxy
            thread.join(30)


def test_a_tunnel_gets_the_login_and_carries_both_ways():
    with relayed(guard._relay_http, "http") as (lane, proxy):
        lane.sendall(b"CONNECT 127.0.0.1:443 HTTP/1.1\r\nProxy-Authorization: Basic guess\r\n\r\n")
        with proxy.accept()[0] as far:
            login = base64.b64encode(b"me:p@ssword")
            assert (
                far.recv(999) == b"CONNECT 127.0.0.1:443 HTTP/1.1\r\nProxy-Authorization: Basic " + login + b"\r\n\r\n"
            )
            far.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
            assert lane.recv(999) == b"HTTP/1.1 200 OK\r\n\r\n"
            lane.sendall(b"hello")
            assert far.recv(999) == b"hello"


@pytest.mark.parametrize("asked", [b"CONNECT 127.0.0.1:22", b"GET http://localhost/", b"TRACE http://127.0.0.1:443/"])
def test_the_relay_refuses_private_destinations_and_an_echo_of_the_login(asked):
    with relayed(guard._relay_http, "http") as (lane, _):
        lane.sendall(asked + b" HTTP/1.1\r\n\r\n")
        assert lane.recv(999).startswith(b"HTTP/1.1 403 ")


def test_a_socks_proxy_gets_the_login():
    request = b"\x05\x01\x00\x03\x09127.0.0.1\x01\xbb"
    with relayed(guard._relay_socks, "socks5h") as (lane, proxy):
        lane.sendall(b"\x05\x01\x00")
        assert lane.recv(2) == b"\x05\x00"
        lane.sendall(request)
        with proxy.accept()[0] as far:
            heard = []
            for answer in (b"\x05\x02", b"\x01\x00", b"connected"):
                heard.append(far.recv(999))
                far.sendall(answer)
        assert (heard[1:], lane.recv(999)) == ([b"\x01\x02me\x08p@ssword", request], b"connected")


def test_what_the_user_names_is_allowed():
    named = egress_in("nas:8080, 10.1.2.3/16", "[fd00::1]:80")
    egress = egress_for(
        Request(allow_egress=named, sources=Sources(package_index="https://me:pw@index.invalid/simple"))
    )

    assert {("nas", 8080), ("10.1.0.0/16", 0), ("fd00::1", 80), ("index.invalid", 443)} <= set(egress.allowed)
    assert (egress.firewall, egress_for(Request(allow_egress=egress_in("all"))).firewall) == (True, False)


@pytest.mark.parametrize("text", ["http://nas", "nas:99999", "10.0.0.0/99"])
def test_what_is_no_host_is_refused(text):
    with pytest.raises(ConfigError, match="--allow-egress takes"):
        egress_in(text)
