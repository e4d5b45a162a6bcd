"""Seeded faults that show before ComfyUI starts, or that keep the whole pack from loading."""

import pytest

from tests.e2e.harness import bundle, copy_of, docker_run, write

pytestmark = pytest.mark.slow


def test_an_install_that_damages_the_environment(tmp_path, wheels):
    kinds = ["torch-replaced", "numpy-downgraded", "opencv-variants", "install-swallows-failure"]
    run = docker_run(bundle(tmp_path / "damage", kinds), tmp_path, "--levels", "install", env=wheels)

    assert run.exit_code == 1
    run.finding("torch-replaced", "error", "-> 0.0.1", "`torch==0.0.1`", file="requirements.txt", line=1)
    run.finding("numpy-downgraded", "warning", "-> 0.0.1", "`numpy<0.1`", line=2)
    run.finding("opencv-variants", "warning", "opencv-python", "opencv-contrib-python")
    run.finding("dependency-conflict", "warning", "torchvision")
    run.finding("install-swallows-failure", "error", "weights/manifest.txt", file="install.py", line=4)
    changes = {change["name"]: change for change in run.results["provenance"]["package_changes"]}
    assert changes["opencv-python"] == {"name": "opencv-python", "before": None, "after": "0.0.1"}
    assert run.results["provenance"]["torch_version"] == "0.0.1"


def test_a_downgrade_that_stops_comfyui_is_an_error(tmp_path, wheels):
    run = docker_run(copy_of("numpy-downgraded", tmp_path), tmp_path, "--levels", "registration", env=wheels)

    assert run.exit_code == 1
    run.finding("server-exited", "error", "numpy", "-> 0.0.1")


def test_a_requirement_that_needs_a_compiler(tmp_path):
    run = docker_run(copy_of("needs-compiler", tmp_path), tmp_path)

    assert run.exit_code == 1
    run.finding("needs-compiler", "error", "speedups", "gcc", file="requirements.txt", line=1)
    assert (run.levels["install"], run.levels["registration"]) == ("failed", "skipped")


def test_an_option_line_fails_only_on_the_manager_route(tmp_path):
    pack = copy_of("requirements-line-by-line", tmp_path)
    run = docker_run(pack, tmp_path, "--levels", "install", "--install-as", "manager,git")

    assert {lane["lane"]: lane["verdict"] for lane in run.lanes} == {
        "linux-cpu+manager": "failed",
        "linux-cpu": "passed",
    }
    run.finding("requirements-line-by-line", "error", "`-e ./library`", line=1)


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("six --no-binary=six", "as one argument"),
        ("--extra-index-url https://pypi.org/simple", "as one argument"),
        ("six \\\n  >=1", "does not join it"),
        ("./docs#subdirectory=inner", "loses `subdirectory`"),
    ],
)
def test_a_line_that_manager_hands_to_pip_in_another_form_fails(tmp_path, line, words):
    files = {"__init__.py": "", "docs/a.md": "", "requirements.txt": f"torch>=1 --no-deps\nsix# Sound.\n{line}\n"}
    run = docker_run(write(tmp_path / "pack", files), tmp_path, "--levels", "install", "--install-as", "registry")

    assert run.exit_code == 1, run.terminal
    run.finding("requirements-line-by-line", "error", words, line=3)


def test_an_ignored_folder_that_includes_names_reaches_the_lane_by_the_registry_alone(tmp_path):
    files = {"__init__.py": "", ".gitignore": "dist/\n", "dist/app.js": "", "install.py": "open('dist/app.js').close()"}
    pack = write(tmp_path / "pack", files | {"pyproject.toml": '[tool.comfy]\nincludes = ["dist"]\n'})
    run = docker_run(pack, tmp_path, "--levels", "install", "--install-as", "registry,git")

    verdicts = {lane["lane"]: lane["verdict"] for lane in run.lanes}
    assert verdicts == {"linux-cpu+registry": "passed", "linux-cpu": "failed"}, run.terminal
    assert (run.folder / ".source/packs/pack/dist/app.js").exists()


REGISTRY = ("--install-as", "registry")
SLIM = ("--lane", "linux-cpu-slim")


@pytest.mark.parametrize(
    ("kind", "flags", "code", "words", "place"),
    [
        ("undeclared-python-dep", (), None, ["'cv2'", "opencv-python-headless"], ("__init__.py", 1)),
        ("missing-system-lib", SLIM, None, ["libGL.so.1", "headless"], ("__init__.py", 1)),
        ("network-at-import", (), None, ["without the network"], ("__init__.py", 3)),
        ("folder-name-assumed", REGISTRY, None, ["`size-presets`"], ("__init__.py", 3)),
        ("submodule-missing", REGISTRY, None, ["vendor/", "registry"], ("__init__.py", 1)),
        ("case-mismatch", (), None, ["Presets", "presets.py"], ("__init__.py", 1)),
        ("core-import-moved", (), None, ["comfy.utils.long_gone", "ComfyUI 0."], ("__init__.py", 1)),
        ("swallowed-registration", (), None, ["No module named 'cv2'", "Sharpen"], ("filters.py", 1)),
        ("no-nodes", (), None, ["registers no node"], ("__init__.py", None)),
        ("native-crash-at-import", (), "native-crash", ["SIGSEGV", "while it imported"], ("__init__.py", 3)),
    ],
)
def test_a_pack_that_does_not_load(tmp_path, wheels, kind, flags, code, words, place):
    run = docker_run(copy_of(kind, tmp_path), tmp_path, "--levels", "instantiation", *flags, env=wheels)

    assert run.exit_code == 1, run.terminal
    run.finding(code or kind, "error", *words, file=place[0], line=place[1])
    assert run.levels == {"install": "passed", "registration": "failed", "instantiation": "skipped"}
    assert [found["severity"] for found in run.results["findings"]].count("error") == 1
