"""Makes a container's files quicker to reach where the engine keeps them on FUSE, as rootless engines may.

There, each step of each path through another user's folder makes the kernel ask the storage driver for an ACL, but
only if that folder grants its group anything. That is half of all requests in a boot, and no user is in root's group.
"""

from __future__ import annotations

from contextlib import suppress

from docker import DockerClient

from comfy_test.executors.docker.engine import ENGINE_ERRORS

_FOLDERS = "/ /home /etc /opt /opt/comfy-test /usr /usr/lib /usr/lib/python3* /usr/lib/*-linux-gnu"


def skip_acl_lookups(client: DockerClient, container: str, undo: bool = False) -> None:
    """An image must not keep this: some clusters do run their users in root's group."""
    api = client.api
    if api.inspect_container(container)["Driver"] == "fuse-overlayfs":
        command = ["sh", "-c", f"chmod -f g={'o' if undo else ''} {_FOLDERS}"]
        api.exec_start(api.exec_create(container, command, user="0")["Id"])


def try_to_skip_acl_lookups(client: DockerClient, container: str) -> None:
    with suppress(*ENGINE_ERRORS):  # It has ended already, which its state will tell.
        skip_acl_lookups(client, container)
