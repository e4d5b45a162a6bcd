from dataclasses import replace

import pytest

from comfy_test.host.features.diff.compare import compare
from comfy_test.host.features.diff.run import PackCopy
from tests.unit.host.features.diff.runs import BAD, GOOD, IMAGE, LEVELS, NODES, error, pack, run, stopped, traceback

SITE = "/opt/venv/lib/python3.13/site-packages"
DOZENS = {name: "2.0.0" for name in IMAGE if name.startswith("filler")}
NEW_COMFYUI = {"source": "upstream", "commit": BAD}


def ranking(a, b):
    return [cause.name for cause in compare(a, b).causes]


@pytest.mark.parametrize("release", ["2.0.0", "1.4.1", "1.3.0", "not-a-version"])
def test_the_one_changed_dependency_beats_another_machine_and_its_own_new_dependencies(release):
    later = run(error(), brought={"tintlib": release, "aardvark": "1.0"}, hardware={"cpu": "Two"}, tool_version="1.1")
    first = compare(run(), later).causes[0]
    assert (first.kind, first.name, first.before, first.after) == ("package", "tintlib", "1.4.0", release)
    assert "tintlib==1.4.0" in first.next


@pytest.mark.parametrize(
    ("package", "said"),
    [
        ("tintlib", {"message": "AttributeError: module 'tintlib' has no attribute 'mix'"}),
        ("tintlib", {"message": "tintlib refuses that."}),
        ("tintlib", {"hint": "Add `tintlib` to requirements.txt."}),
        ("tintlib", {"detail": traceback("nodes.py", f"{SITE}/tintlib/core.py")}),
        ("tintlib", {"detail": traceback(f"{SITE}/tintlib.py")}),
        ("tintlib", {"detail": traceback("nodes.py") + "    tintlib.mix(a, b)\nTypeError: no"}),
        ("tint-lib", {"message": "cannot import name 'x' from 'tint_lib.core'"}),
        ("pillow", {"message": "module 'PIL.Image' has no attribute 'ANTIALIAS'"}),
        ("opencv-contrib-python-headless", {"message": "cv2.error: bad argument"}),
        ("pyyaml", {"detail": traceback(f"{SITE}/yaml/loader.py")}),
        ("protobuf", {"detail": traceback(f"{SITE}/google/protobuf/message.py")}),
        ("python-dateutil", {"message": "No module named 'dateutil.tz'"}),
    ],
)
def test_a_named_patch_release_beats_dozens_of_major_ones(package, said):
    a = run(brought={package: "1.0.0", "other": "1.0"})
    b = run(error(**said), brought={package: "1.0.1", "other": "2.0"}, image=DOZENS, comfyui=NEW_COMFYUI)
    first, second, *_ = compare(a, b).causes
    assert (first.name, first.evidence, second.evidence) == (package, True, False)
    assert "node-raised" in first.reason


@pytest.mark.parametrize("message", ["'torchvision.io' is gone", "self.torch is None", "torch.py: no", "in a/torch/b"])
def test_a_lookalike_is_no_evidence(message):
    [cause] = compare(run(), run(error(message), image={"torch": "2.12.0"})).causes
    assert not cause.evidence


def test_a_module_beats_an_english_word():
    b = run(error("'numpy.float' got too many requests"), image={"numpy": "2.3.2", "requests": "3.0.0"})
    assert ranking(run(), b) == ["numpy", "requests"]


def test_the_end_of_a_traceback_beats_its_middle():
    found = error(detail=traceback(f"{SITE}/numpy/a.py", f"{SITE}/torch/b.py"))
    assert ranking(run(), run(found, image={"numpy": "2.3.2", "torch": "2.11.1"})) == ["torch", "numpy"]


def test_a_warning_does_not_lead_away_from_an_error():
    warning = error("The install downgraded numpy 2.3.1", "numpy-downgraded", severity="warning", level="install")
    b = run(error(), warning, image={"numpy": "2.3.0"}, brought={"tintlib": "2.0"})
    assert ranking(run(), b) == ["tintlib", "numpy"]


def test_with_no_evidence_the_packs_own_and_the_major_come_first():
    b = run(error(), image={"numpy": "2.3.2", "pillow": "12.0.0", "certifi": "2026.1.1"}, brought={"tintlib": "1.4.1"})
    assert ranking(run(), b) == ["pillow", "tintlib", "numpy", "certifi"]


def test_what_the_failing_file_imports_beats_what_it_does_not():
    copy = PackCopy({}, imports={"nodes.py": frozenset({"numpy.linalg"})})
    b = run(error(file="nodes.py"), image=DOZENS | {"numpy": "2.3.2"}, copy=copy)
    assert ranking(run(), b)[0] == "numpy"


def test_the_file_that_a_finding_points_at_comes_first():
    a = run(copy=PackCopy({"a.py": "1", "nodes.py": "1", "README.md": "1"}))
    copy = PackCopy({"a.py": "2", "nodes.py": "2", "README.md": "2"})
    b = run(error(file="nodes.py"), pack=pack("2"), copy=copy, brought={"tintlib": "2.0"})
    assert ranking(a, b) == ["nodes.py", "tintlib", "Pack", "a.py", "README.md"]
    assert compare(a, b).causes[0].next.endswith("comfy-test rerun somewhere --pack PATH")


def test_a_finding_from_the_source_alone_blames_no_package():
    found = error("`torch.device` is fixed to CUDA", "device-hardcoded", level="syntax")
    assert ranking(run(), run(found, image={"torch": "3.0"}, pack=pack("2"))) == ["Pack", "torch"]


@pytest.mark.parametrize(
    "found",
    [
        error(code="core-import-moved"),
        error(code="core-call-moved"),
        error(detail=traceback("nodes.py", "ComfyUI/comfy/samplers.py")),
    ],
)
def test_comfyui_is_blamed_and_bisect_offered(found):
    first = compare(run(), run(found, comfyui=NEW_COMFYUI, brought={"tintlib": "2.0"})).causes[0]
    assert first.kind == "comfyui"
    assert first.next.endswith(f"comfy-test bisect PACK --good {GOOD} --bad {BAD}")


def test_a_script_finding_blames_the_frontend_once():
    b = run(error(code="js-throws"), comfyui=NEW_COMFYUI, image={"comfyui-frontend-package": "1.33.0"})
    assert [cause.kind for cause in compare(run(), b).causes] == ["frontend", "comfyui"]


def test_a_peer_in_the_traceback_is_blamed():
    found = error(detail=traceback("ComfyUI/custom_nodes/Peer_Pack/a.py"))
    a = run(peers={"Peer_Pack": pack(commit=GOOD)})
    first = compare(a, run(found, peers={"Peer_Pack": pack("2", commit=BAD)}, comfyui=NEW_COMFYUI)).causes[0]
    assert (first.kind, GOOD in first.next) == ("peer", True)


def test_other_outputs_blame_the_seed():
    b = run(settings={"seed": 7}, outputs={"blur": {"2-1": "d" * 64}}, image=DOZENS)
    assert ranking(run(), b)[0] == "seed"


def test_a_failure_without_an_error_blames_strict():
    assert ranking(run(), run(settings={"strict": True}, verdict="failed", image=DOZENS))[0] == "strict"


def test_a_release_that_does_not_install_comes_first_and_the_rest_are_not_removed():
    found = error("pip can't install the requirements: tintlib fails to build", level="install", detail="other==1.0")
    a = run(brought={"tintlib": "1.4.0", "other": "1.0"})
    [cause] = compare(a, stopped("install", found, brought={})).causes
    assert (cause.name, cause.after, "tintlib==1.4.0" in cause.next) == ("tintlib", "not installed", True)


def test_a_fix_is_explained_by_the_error_that_went_and_needs_no_step():
    a = run(error("module 'numpy' has no attribute 'x'"))
    first = compare(a, run(image=DOZENS | {"numpy": "2.3.2"})).causes[0]
    assert (first.name, first.next) == ("numpy", None)


def test_comfyuis_own_package_is_not_to_be_pinned():
    [cause] = compare(run(), run(error(), image={"torch": "2.12.0"})).causes
    assert "torch==" not in cause.next


def test_a_bare_lock_that_passed_still_makes_errors_new():
    b = run(error("'numpy' has no x"), image=DOZENS | {"numpy": "2.3.2"})
    assert ranking(replace(run(), results=None), b)[0] == "numpy"


def test_a_redefined_node_that_fails_outranks_edits_to_workflows_that_pass():
    inserted = {"name": "mode", "type": "INT", "required": False, "widget": True}
    nodes = {"Blur": {"inputs": [inserted, *NODES["Blur"]["inputs"]]}}
    fault = error(node="Blur", workflow="other")
    after = run(
        fault, flow="pass", nodes=nodes, pack=pack("2"), settings={"workflows": {"blur": "g2"}}, python="3.13.6"
    )

    assert [cause.kind for cause in compare(run(outputs={}), after).causes] == ["node", "pack", "python", "graph"]


def test_a_level_that_only_the_later_run_has_explains_its_findings():
    after = run(error(level="exercise"), settings={"levels": [*LEVELS, "exercise"]}, pack=pack("2"))

    assert compare(run(), after).causes[0].name == "levels"
