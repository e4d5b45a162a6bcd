"""Test a ComfyUI custom-node pack on a clean ComfyUI.

Each public name is imported when it is first used, because a lane has this package without `host/`. The types of these
names are in __init__.pyi.
"""

from importlib import import_module

_EXPORTS = {
    "errors": (
        "TestError",
        "ConfigError",
        "SetupError",
        "ServerError",
        "WorkflowError",
        "VerificationError",
        "TestTimeoutError",
        "DownloadError",
    ),
    "model.config": ("TestConfig", "WorkflowConfig", "PlatformTestConfig", "CONFIG_FILE_NAMES"),
    "model.result": ("TestResult",),
    "api": ("run_tests", "load_config", "discover_config"),
}
_HOMES = {name: module for module, names in _EXPORTS.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> object:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
