"""Whole configs in the styles that public packs hold, from the file to what would run."""

import pytest
import tomli
from jsonschema import Draft202012Validator

from comfy_test.host.io.git import Git
from comfy_test.host.pack.authoring import config_schema
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from tests.unit.host.samples import NODES, SAVED, editor, write

FLOWS = ("workflows/big.json", "workflows/small.json", "workflows/tests/dev.json", "checks/flows/apart.json")
ALL = "big small dev apart"
DEFAULTS = "syntax install registration instantiation static_capture validation execution exercise"
BOOLEAN_LANES = "linux-cpu linux-cuda windows-cpu windows-cuda windows-portable-cpu windows-portable-cuda macos-cpu"
UNSAID = {"levels": DEFAULTS, "lanes": "linux-cpu", "cpu": ALL, "cuda": ALL, "timeout": 3600, "notes": 0}
STYLES = {
    "only expected nodes": (
        '[test]\nname = "Acme"\n[test.verification]\nexpected_nodes = ["Blur"]',
        {"notes": 1},
    ),
    "files from the root, beside templates": (
        '[test.workflows]\nfiles = ["workflows/small.json"]\ntimeout = 45',
        {"timeout": 45},
    ),
    "run, outside the template folders": (
        '[test]\ncpu_only = true\ntimeout = 45\n[test.workflows]\nrun = ["checks/flows/apart.json"]\n'
        "[test.platforms]\nlinux = true",
        {"cpu": "apart", "cuda": "apart", "lanes": BOOLEAN_LANES, "notes": 2},
    ),
    "run beside a gpu list": (
        '[test.workflows]\nrun = "all"\nscreenshot = "all"\ngpu = ["big.json"]',
        {"cpu": "small dev apart", "cuda": "big", "notes": 1},
    ),
    "booleans with a desktop, and bare names": (
        "[test]\npublish = 'true'\n[test.workflows]\ncpu = ['small']\ngpu = ['big']\n"
        "[test.platforms]\nwindows_desktop_gpu = true",
        {"cpu": "small", "cuda": "big", "lanes": f"{BOOLEAN_LANES} windows-desktop-cuda"},
    ),
    "exclusions, one beside a plain name": (
        '[test.workflows]\ncpu = ["!big", "!apart"]\ngpu = ["big", "!small"]',
        {"cpu": "small dev", "cuda": "big dev apart"},
    ),
    "a hyphen, an empty list and lanes switched off": (
        '[test]\nlevels = ["execution-light"]\n[test.workflows]\ncpu = "all"\ngpu = []\n'
        "[test.platforms]\nlinux_gpu = false\nwindows_gpu = false\nwindows_portable_gpu = false",
        {
            "levels": "install registration execution_light",
            "cuda": "",
            "lanes": "linux-cpu windows-cpu windows-portable-cpu macos-cpu",
        },
    ),
    "none": ('# Rien à exécuter\n[test.workflows]\ncpu = "none"', {"cpu": "", "cuda": ""}),
    "lane tables over booleans, and a developer's workflow": (
        '[test.platforms]\nmacos = false\n[test.macos]\nenabled = true\n[test.workflows]\ncpu = ["dev.json"]',
        {"cpu": "dev", "cuda": "", "lanes": BOOLEAN_LANES},
    ),
    "a list of platforms, and levels out of order": (
        '[test]\nlevels = ["javascript", "syntax"]\n[test.workflows]\ncpu = "all"\ncuda = "all"\n'
        '[test.platforms]\nplatforms = ["macos", "linux_cuda", "linux"]',
        {"levels": "syntax install registration javascript", "lanes": "linux-cpu linux-cuda macos-cpu"},
    ),
}


@pytest.mark.parametrize("saved", ["plain", "crlf"])
@pytest.mark.parametrize("style", STYLES)
def test_what_it_means(root, style, saved):
    text, meaning = STYLES[style]
    write(root, {"__init__.py": NODES, "comfy-test.toml": SAVED[saved](text), **dict.fromkeys(FLOWS, editor("Blur"))})
    config = read_config(root)
    [plan] = plan_run(Request(), open_local(root), config, Git(Sources()))
    workflows = plan.job.workflows
    assert {
        "levels": " ".join(plan.job.levels),
        "lanes": " ".join(config.lanes),
        "cpu": " ".join(workflow.name for workflow in workflows if not workflow.excluded),
        "cuda": " ".join(workflow.name for workflow in workflows if workflow.file in plan.job.cuda_workflows),
        "timeout": plan.job.limits.workflow_seconds,
        "notes": len(plan.findings),
    } == UNSAID | meaning
    assert {found.severity for found in plan.findings} <= {"note"}


@pytest.mark.parametrize("style", STYLES)
def test_the_schema_accepts_it(style):
    assert list(Draft202012Validator(config_schema()).iter_errors(tomli.loads(STYLES[style][0]))) == []
