"""comfy-test bisect"""

from comfy_test.errors import ConfigError


def bisect() -> None:
    """Not provided by this version."""
    raise ConfigError("`bisect` is not provided by this version.")
