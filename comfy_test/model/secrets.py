"""The one place that decides what is secret, and in which forms a secret is recognised."""

from __future__ import annotations

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
SHORTEST_GUESS = 8
"""The least length of a value that is secret only by its name. Masking `1` or `true` would garble logs."""
SECRET_WIDGET = (
    r"(^|[\W_])((api|access|auth|secret|private|license)[\W_]?(key|token)|(hf|bearer|bot)[\W_]?token|token|secret"
    r"|password|passwd)([\W_]?\d*)$"
)
"""A pattern, in any letter case, for the name of an input that holds a secret. The page scripts use it too."""

_SECRET_VARIABLE = re.compile(rf"{SECRET_WIDGET}|(^|_)(key|pass|pwd|pat|credentials?)$|(token|password|secret)$", re.I)
_WELL_KNOWN_KEY = re.compile(r"\b(sk-|hf_|gh[pousr]_|github_pat_|AIza|xox[bp]-|r8_)(?=[\w-]*\d)[\w-]{20,}", re.ASCII)
_LOGIN = re.compile(r"(?<=://)([^/\s]+)@")
_SECRET_PREFIX_LENGTH = 16


def credentials_in(text: str) -> list[str]:
    """Return the `user:password` part of each URL in `text`."""
    return _LOGIN.findall(text)


def without_credentials(text: str) -> str:
    """Return `text` with the `user:password@` part removed from each URL."""
    return _LOGIN.sub("", text)


def logins_in(urls: Iterable[str]) -> list[str]:
    """Return each URL's login, and also its password alone. The user name in an SSH address is not a secret."""
    logins = [login for url in urls for login in credentials_in(url) if not url.startswith("ssh://")]
    passwords = [login.partition(":")[2] for login in logins]
    return [*logins, *passwords, *map(unquote, passwords)]


def is_secret_variable(name: str, value: str) -> bool:
    """Return whether a variable is named like a token, key or password, or holds a login or a known kind of key."""
    named = len(value) >= SHORTEST_GUESS and _SECRET_VARIABLE.search(name) and name.upper() not in ("PWD", "OLDPWD")
    return bool(named or logins_in([value]) or _WELL_KNOWN_KEY.search(value))


def secrets_in(document: Any, name: str = "") -> Iterator[str]:
    """Yield the secrets in a workflow: values with a name like `api_key`, logins in URLs, and known kinds of key."""
    if isinstance(document, dict):
        for key, value in document.items():
            yield from secrets_in(value, key)
    elif isinstance(document, list):
        for value in document:
            yield from secrets_in(value)
    elif isinstance(document, str) and len(document) >= SHORTEST_GUESS:
        if re.search(SECRET_WIDGET, name, re.IGNORECASE):
            yield document
        yield from (key[0] for key in _WELL_KNOWN_KEY.finditer(document))
        yield from (login for login in logins_in([document]) if len(login) >= SHORTEST_GUESS)


def pattern_of(secrets: Iterable[str]) -> re.Pattern[str] | None:
    """Return a pattern that matches any of the secrets, or None if there are none.

    Output is split into lines, quoted and shortened before it is masked, so the pattern matches those forms too.
    """
    lines = {line.strip() for secret in secrets for line in secret.splitlines()} - {""}
    forms = {form for line in lines for form in (line, json.dumps(line)[1:-1], repr(line)[1:-1])}
    forms |= {escape(line, safe="", errors="surrogateescape") for line in lines for escape in (quote, quote_plus)}
    whole = map(re.escape, sorted(forms, key=len, reverse=True))
    begun = sorted(
        rf"{re.escape(line[:_SECRET_PREFIX_LENGTH])}[\w+/=-]*" for line in lines if line[_SECRET_PREFIX_LENGTH:]
    )
    return re.compile("|".join([*whole, *begun])) if forms else None
