"""git on the host. Tokens stay here: they are in no URL, no file and no lane."""

from __future__ import annotations

import base64
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path

import certifi

from comfy_test.errors import BrokenError
from comfy_test.host.digests import short_digest
from comfy_test.host.sources import Sources, cache_folder, without_credentials
from comfy_test.outage import outage_line

TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "NODE_PAT")
_OF_A_HOOK = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE")
_GITHUBS_HEADERS = "http.https://github.com/.extraheader"
_ANSWER_SECONDS = 30
_TRANSFER_SECONDS = 1800


class GitError(Exception):
    """git ran and refused. Callers know what that means for the user."""

    def __init__(self, output: str, *, timed_out: bool = False) -> None:
        output = without_credentials(output)
        outage = outage_line(output)
        lines = [line for line in output.splitlines() if line.startswith(("fatal:", "error:"))] or [output.strip()]
        super().__init__((outage or lines[0]).removeprefix("fatal: ").rstrip("."))
        self.unreachable = timed_out or outage is not None


class Git:
    def __init__(self, sources: Sources) -> None:
        config = [
            # The lane is Linux whatever the host, and a folder's own config must not run programs here.
            ("core.autocrlf", "false"),
            ("core.eol", "lf"),
            ("core.fsmonitor", "false"),
            ("core.longpaths", "true"),
        ]
        if token := next(filter(None, map(os.environ.get, TOKEN_VARIABLES)), None):
            login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            # The empty value drops earlier headers, such as that of actions/checkout. GitHub refuses two logins.
            config += [(_GITHUBS_HEADERS, ""), (_GITHUBS_HEADERS, f"Authorization: Basic {login}")]
        # A hook that runs the tool exports variables that point git at the hook's own repository.
        inherited = {k: v for k, v in os.environ.items() if k not in _OF_A_HOOK}
        self._environment = {**inherited, **sources.proxy_environment(), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        if sources.ca_bundle:
            self._environment["GIT_SSL_CAINFO"] = str(with_public_authorities(sources.ca_bundle))
        first = int(os.environ.get("GIT_CONFIG_COUNT") or 0)
        for number, (key, value) in enumerate(config, first):
            self._environment |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
        self._environment["GIT_CONFIG_COUNT"] = str(first + len(config))

    def with_variables(self, variables: Mapping[str, str], *arguments: str | Path, cwd: Path | None = None) -> str:
        seconds = _ANSWER_SECONDS if arguments[0] == "ls-remote" else _TRANSFER_SECONDS
        try:
            done = subprocess.run(
                ["git", *arguments],
                cwd=cwd,
                env={**self._environment, **variables},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
                check=False,
            )
        except FileNotFoundError:
            raise BrokenError("git is not installed on this machine; install it and run again.") from None
        except subprocess.TimeoutExpired:
            raise GitError(f"no answer in {seconds} s", timed_out=True) from None
        if done.returncode:
            raise GitError(done.stderr.decode(errors="replace"))
        return os.fsdecode(done.stdout).removesuffix("\n")

    def __call__(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        return self.with_variables({}, *arguments, cwd=cwd)


def with_public_authorities(extra: Path) -> Path:
    """A client takes one bundle, in place of its own."""
    both = Path(certifi.where()).read_bytes() + b"\n" + extra.read_bytes()
    file = cache_folder() / f"ca-{short_digest(both)}.pem"
    if not file.exists():
        file.write_bytes(both)
    return file
