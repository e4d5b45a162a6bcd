"""The guard: a container in the lane's network namespace that sets its firewall and holds the proxy's login.

It is sent as the text of a command, so it imports only the standard library. The lane's image has no `nft` program,
so the rules are sent to nf_tables over netlink. Routing rules would not do: SO_BINDTODEVICE gets around them.

Its settings are the fields of `base.Egress` as JSON: in the variable EGRESS, or in the file that its argument names.
"""

import base64
import json
import os
import socket
import struct
import sys
import threading
import time
from contextlib import suppress
from ipaddress import IPv4Network, IPv6Network, ip_network
from pathlib import Path
from urllib.parse import SplitResult, unquote, urlsplit

Network = IPv4Network | IPv6Network

READY = "The guard is ready."
# These are the private, shared, link-local and multicast ranges, and Azure's host endpoint. The range 198.18.0.0/15
# is left out, because a VPN in fake-IP mode gives its addresses to public hosts.
PRIVATE = (
    *("0.0.0.0/8", "10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "168.63.129.16/32", "169.254.0.0/16"),
    *("172.16.0.0/12", "192.168.0.0/16", "224.0.0.0/3", "::/127", "::ffff:0:0/96", "fc00::/7", "fe80::/9", "ff00::/8"),
)
_LOOKUP_SECONDS = 5
_LONGEST_HEAD = 1 << 16


class Policy:
    """The addresses that a lane may reach: all of them, except those in `denied` that `allowed` doesn't name."""

    def __init__(self, allowed: list[tuple[str, int]], denied: list[str]) -> None:
        self.denied = [ip_network(each, strict=False) for each in (*PRIVATE, *denied, *_own_subnets())]
        self.allowed: list[tuple[Network, int]] = []
        found: list[tuple[Network, int]] = []

        def look_up(host: str) -> None:
            found.extend([(each, port) for each in _networks_of(host) for name, port in allowed if name == host])

        lookups = [threading.Thread(target=look_up, args=[host], daemon=True) for host in dict(allowed)]
        deadline = time.monotonic() + _LOOKUP_SECONDS  # Behind a proxy, no name server may answer.
        for lookup in lookups:
            lookup.start()
        for lookup in lookups:
            lookup.join(deadline - time.monotonic())
        self.allowed += dict.fromkeys(found[:])

    def permits(self, host: str, port: int) -> bool:
        """Return whether the lane may connect to a host and port. A name that doesn't resolve is left to the proxy."""
        return all(
            any(address.overlaps(network) and its_port in (0, port) for network, its_port in self.allowed)
            or not any(map(address.overlaps, self.denied))
            for address in _networks_of(host)
        )


def _networks_of(host: str) -> list[Network]:
    with suppress(ValueError):
        return [ip_network(host.partition("%")[0], strict=False)]
    try:
        answers = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    except (OSError, UnicodeError):
        return []
    return [ip_network(str(answer[4][0]).partition("%")[0]) for answer in answers]


def _own_subnets() -> list[str]:
    """Return the engine's own networks, which need not be in a private range."""
    subnets = []
    for row in map(str.split, _lines_in("/proc/net/route")[1:]):
        address, gateway, mask = (socket.inet_ntoa(struct.pack("=I", int(row[n], 16))) for n in (1, 2, 7))
        subnets.append(gateway if mask == "0.0.0.0" else f"{address}/{mask}")
    for row in map(str.split, _lines_in("/proc/net/if_inet6")):
        subnets.append(f"{socket.inet_ntop(socket.AF_INET6, bytes.fromhex(row[0]))}/{int(row[2], 16)}")
    return subnets


def _lines_in(file: str) -> list[str]:
    return Path(file).read_text("utf-8", "replace").splitlines() if Path(file).exists() else []


# The numbers below are those of <linux/netfilter/nf_tables.h>.
_REGISTER, _NESTED = 1, 0x8000
_NEW_TABLE, _NEW_CHAIN, _NEW_RULE, _BATCH_BEGIN, _BATCH_END = 0xA00, 0xA03, 0xA06, 16, 17
_META_INTERFACE, _META_USER, _META_FAMILY, _META_PROTOCOL = 5, 10, 15, 16
_NETWORK_HEADER, _TRANSPORT_HEADER = 1, 2
_NETLINK_NETFILTER, _OUTPUT_HOOK = 12, 3


def _attributes(*values: bytes | int | None) -> bytes:
    """Pack netlink attributes whose types count from 1. A value of None is left out."""
    packed = b""
    for kind, value in enumerate(values, 1):
        if value is not None:
            data = struct.pack(">I", value) if isinstance(value, int) else value
            packed += struct.pack("=HH", 4 + len(data), kind | (_NESTED if isinstance(value, _Nest) else 0))
            packed += data + bytes(-len(data) % 4)
    return packed


class _Nest(bytes):
    """Attributes that are the value of another attribute."""


def _nest(*values: bytes | int | None) -> _Nest:
    return _Nest(_attributes(*values))


def _expression(name: str, *values: bytes | int | None) -> bytes:
    return _attributes(_nest(f"{name}\0".encode(), _nest(*values)))


def _equals(value: bytes) -> bytes:
    return _expression("cmp", _REGISTER, 0, _nest(value))


def _meta(key: int, value: bytes) -> bytes:
    return _expression("meta", _REGISTER, key) + _equals(value)


def _header(base: int, offset: int, value: bytes, mask: bytes) -> bytes:
    masked = _expression("bitwise", _REGISTER, _REGISTER, len(mask), _nest(mask), _nest(bytes(len(mask))))
    return _expression("payload", _REGISTER, base, offset, len(value)) + masked + _equals(value)


def _to(network: Network, port: int = 0) -> bytes:
    family, offset = (b"\x02", 16) if network.version == 4 else (b"\x0a", 24)
    address = _header(_NETWORK_HEADER, offset, network.network_address.packed, network.netmask.packed)
    on_port = _header(_TRANSPORT_HEADER, 2, struct.pack(">H", port), b"\xff\xff") if port else b""
    return _meta(_META_FAMILY, family) + address + on_port


def _rules_for(policy: Policy) -> list[bytes]:
    drop, accept = (_expression("immediate", 0, _nest(None, _nest(verdict))) for verdict in (0, 1))
    tcp, reset = _meta(_META_PROTOCOL, b"\x06"), _expression("reject", 1)
    servers = [row[1] for row in map(str.split, _lines_in("/etc/resolv.conf")) if row[1:] and row[0] == "nameserver"]
    allowed = [*policy.allowed, *((network, 53) for server in servers for network in _networks_of(server))]
    return [
        _meta(_META_INTERFACE, struct.pack("=I", 1)) + accept,  # The loopback.
        _meta(_META_USER, bytes(4)) + accept,  # Only the guard itself is root.
        _meta(_META_PROTOCOL, b"\x3a") + accept,  # IPv6 finds its router by ICMPv6.
        # Only a segment with no ACK opens a connection. So the lane still answers on a published port.
        tcp + _header(_TRANSPORT_HEADER, 13, b"\x10", b"\x10") + accept,
        *(_to(network, port) + accept for network, port in allowed),
        *(rule for network in policy.denied for rule in (tcp + _to(network) + reset, _to(network) + drop)),
    ]


def set_firewall(policy: Policy) -> None:
    """Send the policy's rules to nf_tables in one batch. Raise OSError if the kernel refuses them."""

    def message(kind: int, body: bytes = b"", flags: int = 0xC01) -> bytes:  # REQUEST, CREATE and APPEND.
        family, subsystem = (1, 0) if body else (0, 10)
        return struct.pack("=IHHII", 20 + len(body), kind, flags, 0, 0) + struct.pack(">BxH", family, subsystem) + body

    table, chain = b"comfy-test\0", b"output\0"
    *rules, last = (_attributes(table, chain, None, _Nest(rule)) for rule in _rules_for(policy))
    batch = [
        message(_BATCH_BEGIN, flags=1),
        message(_NEW_TABLE, _attributes(table)),
        message(_NEW_CHAIN, _attributes(table, None, chain, _nest(_OUTPUT_HOOK, 0), None, None, b"filter\0")),
        *(message(_NEW_RULE, rule) for rule in rules),
        message(_NEW_RULE, last, flags=0xC05),  # This one asks for an ACK, which comes after any error.
        message(_BATCH_END, flags=1),
    ]
    with socket.socket(socket.AF_NETLINK, socket.SOCK_RAW, _NETLINK_NETFILTER) as kernel:
        kernel.settimeout(30)
        kernel.send(b"".join(batch))
        if code := -struct.unpack_from("=i", kernel.recv(1 << 16), 16)[0]:
            raise OSError(code, os.strerror(code))


def relay(listener: socket.socket, proxy: SplitResult, policy: Policy) -> None:
    """Accept the lane's connections, and forward those that the policy permits to the proxy, with its login."""

    def serve(near: socket.socket) -> None:
        with near, suppress(OSError, ValueError, IndexError):
            (_relay_socks if proxy.scheme.startswith("socks") else _relay_http)(near, proxy, policy)

    while True:
        with suppress(OSError, RuntimeError):  # The lane may open more connections than there are threads.
            threading.Thread(target=serve, args=[listener.accept()[0]], daemon=True).start()


def _relay_http(near: socket.socket, proxy: SplitResult, policy: Policy) -> None:
    received = b""
    while b"\r\n\r\n" not in received:
        if len(received) > _LONGEST_HEAD or not (chunk := near.recv(_LONGEST_HEAD)):
            return
        received += chunk
    head, _, body = received.partition(b"\r\n\r\n")
    first, *headers = head.splitlines()
    method, target, _ = first.decode("ascii").split(" ")
    is_tunnel = method == "CONNECT"
    url = urlsplit(f"//{target}" if is_tunnel else target)
    port = url.port or (443 if url.scheme == "https" else 80)
    # The answer to TRACE would repeat the login.
    if method.upper() == "TRACE" or not (url.hostname and policy.permits(url.hostname, port)):
        near.sendall(b"HTTP/1.1 403 Not a public address; see --allow-egress\r\nContent-Length: 0\r\n\r\n")
        return
    headers = [line for line in headers if not line.lower().startswith((b"proxy-", b"connection:"))]
    headers += [] if is_tunnel else [b"Connection: close"]  # Each request must pass through here.
    login = base64.b64encode(b":".join(_login_of(proxy))) if proxy.username else b""
    headers += [b"Proxy-Authorization: Basic " + login] if login else []
    try:
        far = _connect(proxy)
    except OSError:
        near.sendall(b"HTTP/1.1 502 Could not connect to the proxy\r\nContent-Length: 0\r\n\r\n")
        return
    with far:
        far.sendall(b"\r\n".join([first, *headers, b"", body]))
        _join(near, far, login.rstrip(b"="))


def _relay_socks(near: socket.socket, proxy: SplitResult, policy: Policy) -> None:
    """Forward one SOCKS5 connection. Only the CONNECT command is accepted."""

    def read(source: socket.socket, size: int) -> bytes:
        return source.recv(size, socket.MSG_WAITALL)

    read(near, read(near, 2)[1])
    near.sendall(b"\x05\x00")
    request = read(near, 5)
    request += read(near, {1: 3, 4: 15}.get(request[3], request[4]) + 2)
    family = {1: socket.AF_INET, 4: socket.AF_INET6}.get(request[3])
    host = socket.inet_ntop(family, request[4:-2]) if family else request[5:-2].decode("ascii")
    if request[1] != 1 or not policy.permits(host, int.from_bytes(request[-2:], "big")):
        near.sendall(b"\x05\x02\x00\x01" + bytes(6))
        return
    with _connect(proxy) as far:
        far.sendall(b"\x05\x02\x00\x02" if proxy.username else b"\x05\x01\x00")
        if read(far, 2)[1] == 2:
            far.sendall(b"\x01" + b"".join(bytes([len(part)]) + part for part in _login_of(proxy)))
            read(far, 2)
        far.sendall(request)
        _join(near, far, b"")


def _login_of(proxy: SplitResult) -> list[bytes]:
    return [unquote(part or "").encode() for part in (proxy.username, proxy.password)]


def _connect(proxy: SplitResult) -> socket.socket:
    far = socket.create_connection((proxy.hostname, proxy.port or {"http": 80, "https": 443}.get(proxy.scheme, 1080)))
    if proxy.scheme != "https":
        return far
    import ssl  # It is slow to import, and few proxies need it.

    return ssl.create_default_context().wrap_socket(far, server_hostname=proxy.hostname)


def _join(near: socket.socket, far: socket.socket, hidden: bytes) -> None:
    """Copy data in both directions, and mask `hidden` in the replies: a proxy's error page may quote the request."""

    def forth() -> None:
        with suppress(OSError):
            while chunk := near.recv(1 << 16):
                far.sendall(chunk)
        with suppress(OSError):
            socket.socket.shutdown(far, socket.SHUT_WR)  # A TLS socket's own method would stop decrypting.

    for end in (near, far):
        end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    threading.Thread(target=forth, daemon=True).start()
    try:
        while chunk := far.recv(1 << 16):
            near.sendall(chunk.replace(hidden, b"*" * len(hidden)) if len(hidden) > 7 else chunk)
    finally:
        near.shutdown(socket.SHUT_RDWR)


def main() -> None:
    """Set the firewall, start the proxy relays, and print `READY`."""
    settings = json.loads(os.environ.get("EGRESS") or Path(sys.argv[1]).read_bytes())
    listeners = [(socket.create_server(("127.0.0.1", port)), urlsplit(url)) for port, url in settings["proxies"]]
    policy = Policy(settings["allowed"], settings["denied"])
    if settings["firewall"]:
        try:
            set_firewall(policy)
        except OSError as error:
            sys.exit(f"nf_tables refused the rules: {error}")
    for listener, proxy in listeners:
        threading.Thread(target=relay, args=(listener, proxy, policy)).start()
    print(READY, flush=True)


if __name__ == "__main__":
    main()
