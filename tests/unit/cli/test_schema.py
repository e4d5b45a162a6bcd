import json
from pathlib import Path

import pytest
import tomli
from jsonschema import Draft202012Validator

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import read_config
from tests.unit.host.pack.test_config import FULL
from tests.unit.host.samples import write

COMMITTED = json.loads((Path(__file__).parents[3] / "comfy-test.schema.json").read_bytes())


def test_the_committed_schema_is_the_generated_one(cli):
    assert json.loads(cli("schema").out) == COMMITTED, "Run: comfy-test schema > comfy-test.schema.json"
    Draft202012Validator.check_schema(COMMITTED)


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(FULL, id="full"),
        "",
        '[test]\nlevels = "all"\nignore = "weights"\ndebian_packages = "ffmpeg"\nlanes = ["linux"]',
        '[test]\nname = "x"\ntimeout = 5\ncpu_only = true\npython_version = ["3.11", "3.12"]',
        "[test.platforms]\nlinux_gpu = false\nwindows-portable = true",
        '[test.workflow]\nrun = "all"\ngpu = ["!a"]\nscreenshot = "all"\nfile = "a.json"',
        '[test.windows_portable_gpu]\ncomfyui_portable_version = "latest"',
        '[node_packs]\nA = { repo = "o/r", commit = "abc1234" }',
    ],
)
def test_the_schema_and_the_loader_both_accept(root, text):
    assert list(Draft202012Validator(COMMITTED).iter_errors(tomli.loads(text))) == []
    assert read_config(write(root, {"comfy-test.toml": text})).file == root / "comfy-test.toml"


@pytest.mark.parametrize(
    "text",
    [
        "schema = 2",
        "[tests]",
        "[test]\nlevles = []",
        '[test]\nlevels = ["instal"]',
        '[test]\nignore = [{ code = "no-such" }]',
        "[test]\npython_version = 3.12",
        "[test]\nres = 10",
        '[test]\ninstall_as = "pip"',
        "[test.platforms]\nlinx = true",
        '[test.lanes]\nlanes = ["linx"]',
        "[test.linux]\nskip = true",
        "[test.workflows]\ntimeout = 0",
        "[test.workflows]\ncpu = true",
        "[test.coverage.inputs]\nA.b = []",
        '[node_packs]\nA = { tag = "v1" }',
    ],
)
def test_the_schema_and_the_loader_both_reject(root, text):
    assert not Draft202012Validator(COMMITTED).is_valid(tomli.loads(text))
    with pytest.raises(ConfigError):
        read_config(write(root, {"comfy-test.toml": text}))
