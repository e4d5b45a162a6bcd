"""The code that runs git on the host. Tokens stay on the host: they are in no URL, file or lane."""

from __future__ import annotations

import base64
import copy
import os
import re
import subprocess
from collections.abc import Mapping, Sequence
from pathlib import Path

import certifi

from comfy_test.errors import BrokenError
from comfy_test.host.io.files import short_digest
from comfy_test.host.settings.sources import Sources, cache_folder, without_credentials
from comfy_test.outage import outage_line

TOKEN_VARIABLES = ("GH_TOKEN", "GITHUB_TOKEN", "NODE_PAT")
_GIT_HOOK_VARIABLES = ("GIT_DIR", "GIT_COMMON_DIR", "GIT_INDEX_FILE", "GIT_OBJECT_DIRECTORY", "GIT_WORK_TREE")
_GITHUBS_HEADERS = "http.https://github.com/.extraheader"
# The lane is Linux whatever the host, and a folder's own config must not run programs here.
_SETTINGS = (("core.autocrlf", "false"), ("core.eol", "lf"), ("core.fsmonitor", "false"), ("core.longpaths", "true"))
_HARMLESS_KEYS = (
    r"^(url\..*\.insteadof|http\.(.*\.)?(proxy|sslcainfo|sslcapath|sslbackend)|protocol\..*|filter\.lfs\..*)$"
)
_HAS_LOGIN = re.compile(r"@|ssh://")
_LOGIN_VARIABLES = re.compile(r"GIT_CONFIG|GIT_ASKPASS|SSH_|NETRC|GIT_SSL_(CERT|KEY)|GH_TOKEN|GITHUB_TOKEN|NODE_PAT")
_ANSWER_SECONDS = 30
_TRANSFER_SECONDS = 1800


class GitError(Exception):
    """A git command failed. The caller explains what that means for the user."""

    def __init__(self, output: str, *, timed_out: bool = False) -> None:
        output = without_credentials(output)
        outage = outage_line(output)
        lines = [line for line in output.splitlines() if line.startswith(("fatal:", "error:"))] or [output.strip()]
        super().__init__((outage or lines[0]).removeprefix("fatal: ").rstrip("."))
        self.unreachable = timed_out or outage is not None


class Git:
    """A callable that runs git with the user's token, proxy and certificates, and never prompts."""

    def __init__(self, sources: Sources) -> None:
        config = list(_SETTINGS)
        if token := next(filter(None, map(os.environ.get, TOKEN_VARIABLES)), None):
            login = base64.b64encode(f"x-access-token:{token}".encode()).decode()
            # The empty value drops earlier headers, such as that of actions/checkout. GitHub refuses two logins.
            config += [(_GITHUBS_HEADERS, ""), (_GITHUBS_HEADERS, f"Authorization: Basic {login}")]
        # A git hook that runs comfy-test exports variables that point git at the hook's own repository.
        inherited = {k: v for k, v in os.environ.items() if k not in _GIT_HOOK_VARIABLES}
        self._environment = {**inherited, **sources.proxy_environment(), "GIT_TERMINAL_PROMPT": "0", "LC_ALL": "C"}
        if sources.ca_bundle:
            self._environment["GIT_SSL_CAINFO"] = str(with_public_authorities(sources.ca_bundle))
        self._environment |= _variables_for(config, int(os.environ.get("GIT_CONFIG_COUNT") or 0))

    def with_variables(self, variables: Mapping[str, str], *arguments: str | Path, cwd: Path | None = None) -> str:
        """Run git with extra variables, and return its output. Raise GitError if it fails."""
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

    def read(self, *arguments: str | Path, cwd: Path) -> str:
        """Run git in an untrusted folder with fetching disabled, as its config could make a fetch run any program."""
        return self.with_variables({"GIT_ALLOW_PROTOCOL": "none", "GIT_NO_LAZY_FETCH": "1"}, *arguments, cwd=cwd)

    def without_logins(self) -> Git:
        """Return a git with no token, credential helper, .netrc or SSH, but with the user's mirrors, proxy and CAs."""
        try:
            rows = self("config", "--null", "--get-regexp", _HARMLESS_KEYS, cwd=cache_folder()).split("\0")[:-1]
        except GitError:  # git fails if no key matches.
            rows = []
        config = [(key, value) for key, _, value in (row.partition("\n") for row in rows) if not _HAS_LOGIN.search(key)]
        config += [
            *_SETTINGS,
            ("protocol.ssh.allow", "never"),
            ("url.https://github.com/.insteadOf", "git@github.com:"),
        ]
        (home := cache_folder() / "empty-home").mkdir(exist_ok=True)
        plain = copy.copy(self)
        plain._environment = {
            name: value for name, value in self._environment.items() if not _LOGIN_VARIABLES.match(name)
        }
        plain._environment |= dict.fromkeys(("HOME", "USERPROFILE", "XDG_CONFIG_HOME"), str(home))
        plain._environment |= {"GIT_CONFIG_NOSYSTEM": "1", **_variables_for(config, 0)}
        return plain

    def __call__(self, *arguments: str | Path, cwd: Path | None = None) -> str:
        """Run git and return its output. Raise GitError if it fails."""
        return self.with_variables({}, *arguments, cwd=cwd)


def _variables_for(config: Sequence[tuple[str, str]], first: int) -> dict[str, str]:
    """Return the variables that give git these settings, numbered after the `first` that it already has."""
    variables = {"GIT_CONFIG_COUNT": str(first + len(config))}
    for number, (key, value) in enumerate(config, first):
        variables |= {f"GIT_CONFIG_KEY_{number}": key, f"GIT_CONFIG_VALUE_{number}": value}
    return variables


def with_public_authorities(extra: Path) -> Path:
    """Return a CA bundle with the public authorities and `extra`, because a client accepts only one bundle."""
    both = Path(certifi.where()).read_bytes() + b"\n" + extra.read_bytes()
    file = cache_folder() / f"ca-{short_digest(both)}.pem"
    if not file.exists():
        file.write_bytes(both)
    return file
