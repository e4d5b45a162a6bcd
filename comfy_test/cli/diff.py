"""comfy-test diff"""

from comfy_test.errors import ConfigError


def diff() -> None:
    """Not provided by this version."""
    raise ConfigError("`diff` is not provided by this version.")
