"""Signed lines. The pack runs as the runner's user and can write its files, but lacks the key that signs them."""

from __future__ import annotations

import hashlib
import hmac


def signed(key: str, line: bytes) -> bytes:
    """Returns the line after its HMAC and a space."""
    return hmac.new(key.encode(), line, hashlib.sha256).hexdigest().encode() + b" " + line


def unverified(line: bytes) -> bytes:
    """Returns what was signed, for a reader that has no key."""
    return line.partition(b" ")[2]


def verified(key: str, line: bytes) -> bytes | None:
    """Returns what was signed, or None if that key did not sign it."""
    return unverified(line) if hmac.compare_digest(signed(key, unverified(line)), line) else None
