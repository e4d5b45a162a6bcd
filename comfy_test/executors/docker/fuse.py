"""Speeds up file access in a container whose storage is on FUSE, as it may be on a rootless engine.

On FUSE, the kernel asks the storage driver for an ACL each time that a path goes through another user's folder, but
only if that folder grants its group a permission. These lookups are half of all requests in a boot. No user is in
root's group, so the group's permissions can be removed.
"""

from __future__ import annotations

from contextlib import suppress

from docker import DockerClient

from comfy_test.executors.docker.engine import ENGINE_ERRORS

_FOLDERS = "/ /home /etc /opt /opt/comfy-test /usr /usr/lib /usr/lib/python3* /usr/lib/*-linux-gnu"


def skip_acl_lookups(client: DockerClient, container: str, undo: bool = False) -> None:
    """Remove the group's permissions from the system folders of a container on FUSE, or restore them with `undo`.

    An image must not keep this change, because some clusters do run their users in root's group.
    """
    api = client.api
    if api.inspect_container(container)["Driver"] == "fuse-overlayfs":
        command = ["sh", "-c", f"chmod -f g={'o' if undo else ''} {_FOLDERS}"]
        api.exec_start(api.exec_create(container, command, user="0")["Id"])


def try_to_skip_acl_lookups(client: DockerClient, container: str) -> None:
    """Speed up a container's file access on FUSE, and ignore the engine's errors."""
    with suppress(*ENGINE_ERRORS):  # The container has already ended, and its state will show that.
        skip_acl_lookups(client, container)
