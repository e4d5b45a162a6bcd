"""Signs and verifies lines. The pack runs as the runner's user and can write its files, but it lacks the key."""

from __future__ import annotations

import hashlib
import hmac


def signed(key: str, line: bytes) -> bytes:
    """Return the line with its HMAC and a space in front of it."""
    return hmac.new(key.encode(), line, hashlib.sha256).hexdigest().encode() + b" " + line


def unverified(line: bytes) -> bytes:
    """Return the content of a signed line without checking the signature, for a reader that has no key."""
    return line.partition(b" ")[2]


def verified(key: str, line: bytes) -> bytes | None:
    """Return the content of a signed line, or None if `key` did not sign it."""
    return unverified(line) if hmac.compare_digest(signed(key, unverified(line)), line) else None
