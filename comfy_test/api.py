"""The Python API of comfy-test.

Each function imports `host/` when it is called, so that a hook inside a lane can import this module.
"""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

from comfy_test.errors import ConfigError
from comfy_test.model.config import TestConfig
from comfy_test.model.result import TestResult

_Path = str | os.PathLike[str]


def run_tests(
    pack: _Path = ".",
    *,
    config: _Path | None = None,
    lanes: str | Iterable[str] | None = None,
    levels: str | Iterable[str] | None = None,
    workflow: str | Iterable[str] | None = None,
    branch: str | None = None,
    comfyui_version: str | None = None,
    strict: bool = False,
    env: Mapping[str, str] | None = None,
    logs: _Path | None = None,
    jobs: int = 1,
    gpus: str | None = None,
    models: _Path | None = None,
    download_models: bool = False,
) -> list[TestResult]:
    """Test a pack as `comfy-test docker run` does, and return one result for each lane.

    Wrong usage raises ConfigError. Every other problem is reported in a result's verdict.
    """
    _need_the_host("run_tests")
    from comfy_test.cli.flags.request import request_from
    from comfy_test.host.run import run_on_docker

    if lanes is not None and not (lanes := _names(lanes)):
        raise ConfigError("The list of lanes is empty. Name at least one lane, or leave out `lanes`.")
    request = request_from(
        pack=os.fspath(pack),
        config=config and Path(config),
        lane=lanes,
        levels=None if levels is None else ",".join(_names(levels)),
        workflow=[workflow] if isinstance(workflow, str) else workflow and list(workflow),
        branch=branch,
        comfyui_version=comfyui_version and [comfyui_version],
        strict=strict,
        env=[f"{name}={value}" for name, value in (env or {}).items()],
        logs=logs and Path(logs),
        gpus=gpus,
        models=models and [Path(models)],
        download_models=download_models or None,
    )
    request = replace(request, jobs=max(1, jobs))
    results = [run.results for run in run_on_docker(request)]
    if any(result.interrupted for result in results):
        raise KeyboardInterrupt  # The lane's folder is written by now. The caller's own loop should stop too.
    return results


def load_config(file: _Path) -> TestConfig:
    """Return the [test] table of a config file, with `levels` set to the levels that would run."""
    _need_the_host("load_config")
    return _test_table(Path(file).parent, Path(file))


def discover_config(folder: _Path = ".") -> TestConfig:
    """Return the [test] table of the config in a pack's folder, or the defaults if the pack has no config."""
    _need_the_host("discover_config")
    if not Path(folder).is_dir():
        raise ConfigError(f"{folder} is not a folder.")
    return _test_table(Path(folder), None)


def _test_table(root: Path, file: Path | None) -> TestConfig:
    from comfy_test.host.pack.config import read_config

    config = read_config(root, file=file)
    return config.test.model_copy(update={"levels": config.levels})


def _names(given: str | Iterable[str]) -> tuple[str, ...]:
    return tuple(given.split(",") if isinstance(given, str) else given)


def _need_the_host(function: str) -> None:
    if find_spec("comfy_test.host") is None:
        raise ConfigError(f"{function}() works on the host, not inside a lane. A hook has ctx.config and ctx.api.")
