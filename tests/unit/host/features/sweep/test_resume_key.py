"""A sweep is resumed only with the options that it began with, as far as they bear on a verdict."""

from dataclasses import fields
from pathlib import Path

import pytest

from comfy_test.host.features.sweep.resume import resume_key
from comfy_test.host.pack.neighbours import neighbour_named
from comfy_test.host.pack.workflows import Filters
from comfy_test.host.request import Native, Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model.options import RunOptions

OTHER_VALUES = {
    **dict.fromkeys(("branch", "since", "last_level", "comfyui_version", "python", "torch", "frontend"), "other"),
    **dict.fromkeys(("levels", "install_as", "comfyui_args"), ("other",)),
    **dict.fromkeys(("timeout", "browser_seconds", "memory_bytes", "max_pack_bytes"), 7),
    **dict.fromkeys(("strict", "download_models"), True),
    **{name: {"A": "b"} for name in ("env", "secrets", "limits")},
    "config": Path(__file__),
    "local_wheels": Path(__file__).parent,
    "lanes": ("linux-cpu-slim",),
    "neighbours": (neighbour_named("ann/other"),),
    "filters": Filters(("other",)),
    "options": RunOptions(seed=1),
    "models": (Path("models"),),
    "sources": Sources(comfyui_repo="other"),
    "native": Native(server_url="http://127.0.0.1:1"),
    "allow_egress": (("nas", 80),),
}
WITHOUT_BEARING = {
    *("pack", "jobs", "gpus", "refresh", "trust"),  # A sweep may go on with other packs, on another machine.
    *("logs", "keep_clone", "persist", "run_url", "remove_in_background"),  # These decide only what is kept.
    *(
        "save_workflows",
        "reported",
        "update_goldens",
        "download_cache",
        "dependency_layer",
    ),  # A sweep has none of these.
    *("folder_name", "torch_build", "locked_memory_bytes", "unnamed_levels"),  # No flag sets these.
}


@pytest.mark.parametrize("name", sorted({field.name for field in fields(Request)} - WITHOUT_BEARING))
def test_each_field_of_a_request_changes_the_key_or_has_no_bearing(name):
    assert resume_key(Request(**{name: OTHER_VALUES[name]})) != resume_key(Request())


@pytest.mark.parametrize("name", RunOptions.model_fields)
def test_each_run_option_changes_the_key(name):
    other = False if getattr(RunOptions(), name) is True else "other"

    assert resume_key(Request(options=RunOptions().model_copy(update={name: other}))) != resume_key(Request())
