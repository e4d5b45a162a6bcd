"""The variables that programs on this machine get, when comfy-test starts them outside a container."""

from __future__ import annotations

import os
import re
import sys
from pathlib import Path

from comfy_test.host.io.git import with_public_authorities
from comfy_test.host.settings.sources import Sources

# Programs need these variables to find the system, the user, the screen and the GPU. None of them is a token.
_PASSED_ON = re.compile(
    r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LANGUAGE|LC_\w+|TZ|TMPDIR|TEMP|TMP|XDG_\w+|DISPLAY|WAYLAND_DISPLAY|XAUTHORITY"
    r"|(DY)?LD_LIBRARY_PATH|CUDA_(HOME|PATH\w*|VISIBLE_DEVICES)|SSL_CERT_(FILE|DIR)|REQUESTS_CA_BUNDLE|PIP_CERT"
    r"|NODE_EXTRA_CA_CERTS|PLAYWRIGHT_(BROWSERS_PATH|DOWNLOAD_HOST)|PYENV_(ROOT|VERSION)"
    r"|SYSTEM(ROOT|DRIVE)|WINDIR|COMSPEC|PATHEXT|OS|USER(NAME|PROFILE|DOMAIN)|HOME(DRIVE|PATH)|(LOCAL)?APPDATA"
    r"|(COMMON)?PROGRAM(FILES.*|DATA|W6432)|ALLUSERSPROFILE|PUBLIC|COMPUTERNAME|PROCESSOR_\w+|NUMBER_OF_PROCESSORS"
)
_BUNDLE_VARIABLES = ("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "PIP_CERT", "GIT_SSL_CAINFO", "NODE_EXTRA_CA_CERTS")
_UV_VARIABLES = ("UV_CACHE_DIR", "UV_PYTHON_INSTALL_DIR", "UV_PYTHON_INSTALL_MIRROR")


def plain_environment(sources: Sources) -> dict[str, str]:
    """Return this shell's harmless variables, without comfy-test's own environment on the PATH."""
    env = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    # If comfy-test's own virtual environment stayed on the PATH, a pack would find its programs.
    own = Path(sys.executable).parent if sys.prefix != sys.base_prefix else None
    env["PATH"] = os.pathsep.join(folder for folder in os.get_exec_path() if Path(folder) != own)
    if sources.ca_bundle:
        env |= dict.fromkeys(_BUNDLE_VARIABLES, str(with_public_authorities(sources.ca_bundle)))
    return env | {"PIP_DISABLE_PIP_VERSION_CHECK": "1"}


def uv_environment(sources: Sources) -> dict[str, str]:
    """Return the variables for uv: the user's sources and proxy, and none of the user's uv configuration."""
    env = plain_environment(sources) | sources.proxy_environment()
    env |= {name: os.environ[name] for name in _UV_VARIABLES if name in os.environ}
    env |= {"UV_NO_CONFIG": "1", "UV_COMPILE_BYTECODE": "1", "UV_HTTP_TIMEOUT": "300", "NO_COLOR": "1"}
    env |= {"UV_DEFAULT_INDEX": sources.package_index} if sources.package_index else {}
    return env
