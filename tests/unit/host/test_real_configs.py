"""Configs of public packs. They are other people's files, so they lie outside the repository."""

import os
import re
from pathlib import Path

import pytest
import tomli
from jsonschema import Draft202012Validator

from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.config_schema import config_schema
from comfy_test.host.pack.workflows import Filters, discover, select
from tests.unit.host.samples import editor, write
from tests.unit.host.test_workflows import source_of

FOLDER = Path(os.environ.get("COMFY_TEST_REAL_CONFIGS") or Path(__file__).parents[3] / "../shared/real-configs")
FILES = sorted(FOLDER.glob("*.toml")) or [pytest.param(None, marks=pytest.mark.skip(reason=f"{FOLDER} is absent"))]


@pytest.mark.parametrize("file", FILES, ids=lambda file: file and file.stem)
def test_it_loads_and_its_workflow_names_resolve(root, file):
    document = tomli.loads(file.read_text("utf-8-sig"))
    Draft202012Validator(config_schema()).validate(document)
    config = read_config(root, file=file)
    assert {name.replace("-", "_") for name in document["test"].get("levels", ["execution"])} <= set(config.levels)
    assert "linux-cpu" in config.lanes
    assert [found.message for found in config.findings if found.severity != "note"] == []

    lists = [value for value in document["test"].get("workflows", {}).values() if isinstance(value, list)]
    names = {re.sub(r"^!|\.json$", "", name) for value in lists for name in value}
    paths = {f"{name if '/' in name else f'workflows/{name}'}.json" for name in names}
    source = source_of(write(root, dict.fromkeys(paths, editor("Blur"))))
    chosen = select(source, discover(source).workflows, config.test.workflow_table, "cpu", Filters())
    assert {workflow.file for workflow in chosen} == paths
