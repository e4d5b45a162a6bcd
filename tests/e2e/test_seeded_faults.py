"""Seeded faults that leave the pack loadable, so that many share a boot."""

import pytest

from tests.e2e.harness import bundle, docker_run, write

# For each pack of tests/packs: its finding's severity, and words that must be in it.
QUIET = {
    "install-script-failed": ("error", "the model list is out of date", "install.py"),
    "pip-at-import": ("warning", "pip install --no-index numpy"),
    "default-encoding": ("warning", "default_encoding/__init__.py"),
    "core-monkey-patch": ("error", "comfy.utils.common_upscale", "original's arguments", "now fails: TypeError"),
    "duplicate-node-id": ("error", '"ImageInvert"', "ComfyUI's wins"),
    "sys-path-shadowing": ("warning", "utils"),
    "partial-registration": ("error", "Fancy", "scikit-image", "partial_registration/fancy.py"),
    "input-types-raises": ("error", "Undescribed", "FileNotFoundError"),
    "constructor-failed": ("error", "Unbuildable", "no licence key"),
    "needs-another-pack": ("warning", "Borrows", "Install ComfyUI-Lender"),
    "core-argument-moved": ("error", "Early, AlsoEarly are registered", "has no `not_yet_there`"),
    "node-not-registered": ("warning", "registered: Forgotten."),
    "js-constructor-throws": ("error", "web/js-constructor-throws.js", "addLongGoneWidget"),
    "folder-name-in-script": ("warning", "web/folder-name-in-script.js", "`comfyui-seeded`"),
    "placeholder-node": ("warning", "Placeholder", "meant to raise"),
    "js-throws-when-drawn": ("error", "web/js-throws-when-drawn.js", "fillRoundRect"),
    "stand-in-too-small": ("warning", "the real wide.png", "size gives"),
    "function-missing": ("error", "Misnamed", "'process'"),
    "default-out-of-range": ("error", "Negative", "`seed` at -1", "minimum of 0"),
    "is-changed-signature": ("warning", "Uncached", "image"),
    "frontend-api-moved": ("error", "web/frontend-api-moved.js", "Frontend 1."),
    "frontend-api-deprecated": ("warning", "scripts/ui.js"),
    "js-throws": ("error", "web/js-throws.js", "beforeRegisterNodeDef"),
    "js-load-failed": ("error", "web/js-load-failed.js"),
    "js-breaks-reload": ("error", "Reordered", "`left` 4 -> 3"),
    "workflow-renamed-node": ("error", '"Soften Image"', 'closest is "SoftenImage"'),
    "workflow-shifted-widgets": ("error", "Resize", "mode"),
    "workflow-missing-input": ("error", "Tint", "`strength`"),
    "nan-output": ("error", "Normalise", "NaN"),
    "wrong-shape": ("error", "RedMask", "[1, 32, 32, 1]"),
    "wrong-dtype": ("warning", "Precise", "float64"),
    "mutated-input": ("error", "Brighten", "`image`"),
}
CODES = {
    **{kind: kind for kind in QUIET},
    "needs-another-pack": "constructor-failed",
    "placeholder-node": "function-missing",
    "js-throws-when-drawn": "js-throws",
    "stand-in-too-small": "workflow-not-run",
    "core-argument-moved": "core-import-moved",
    "js-constructor-throws": "js-throws",
    "folder-name-in-script": "folder-name-assumed",
}
# Each of these ends its workflow, and so costs a restart.
LOUD = {
    "core-call-moved": ("core-call-moved", "CallsCore", "comfy.utils.long_gone"),
    "return-mismatch": ("return-mismatch", "Short", "declares 2 outputs but returns 1"),
    "dropped-batch-axis": ("wrong-shape", "First", "[32, 32, 3]"),
    "cuda-assumed": ("cuda-assumed", "OnGpu", "get_torch_device"),
    "out-of-memory": ("out-of-memory", "Hoards", "2.0 GiB"),
}


@pytest.fixture(scope="module")
def quiet(tmp_path_factory):
    folder = tmp_path_factory.mktemp("quiet")
    pack = write(bundle(folder / "seeded", QUIET), {"pyproject.toml": '[project]\nname = "comfyui-seeded"\n'})
    return docker_run(pack, folder)


@pytest.fixture(scope="module")
def loud(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loud")
    return docker_run(bundle(folder / "seeded", LOUD), folder, "--levels", "execution_light", "--memory", "2g")


@pytest.mark.parametrize("kind", QUIET)
def test_a_quiet_fault_is_found(quiet, kind):
    quiet.finding(CODES[kind], *QUIET[kind])


def test_nothing_is_found_but_what_was_seeded(quiet):
    assert quiet.exit_code == 1
    assert sorted(found["code"] for found in quiet.complaints) == sorted(CODES.values())


def test_later_levels_run_after_a_failing_install_script(quiet):
    assert quiet.levels["install"] == "failed"
    assert quiet.workflows["wrong-dtype"]["status"] == "pass"
    assert quiet.workflows["nan-output"]["status"] == "fail"


@pytest.mark.parametrize("kind", LOUD)
def test_a_fault_that_ends_a_workflow_is_blamed_on_its_node(loud, kind):
    code, node, words = LOUD[kind]

    loud.finding(code, "error", words, node=node, workflow=kind)
    assert loud.workflows[kind]["status"] == "fail"
    assert len([found for found in loud.complaints if found["workflow"] == kind]) == 1
