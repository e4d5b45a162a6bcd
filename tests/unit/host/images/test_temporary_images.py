import pytest

from comfy_test.host.images.commit_container import instructions_in
from comfy_test.host.images.stages import Stage
from comfy_test.host.images.temporary import UnusableComfyUIError, failure_of

LANE, REQUIREMENTS = Stage("lane", "", 0, comfyui=object()), Stage("requirements", "", 0, settings=("package_index",))
UV = ["## install ComfyUI's requirements", "$ uv pip install -r requirements.txt"]


@pytest.mark.parametrize(
    ("kind", "copy_to", "user"),
    [
        ("base", "/opt/comfy-test/", None),
        ("torch", "/opt/comfy-test/", None),
        ("requirements", "/opt/comfy-test/", None),
        ("lane", "/", "1000:1000"),
        ("system", None, "1000:1000"),
        ("sidecar", "/opt/comfy-test/", "1000:1000"),
    ],
)
def test_each_dockerfile_that_skips_the_builder_fits_one_container(kind, copy_to, user):
    found = instructions_in(Stage(kind, "", 0).dockerfile.decode())

    assert (found.copy_to, found.user) == (copy_to, user)
    assert found.script.startswith("set -e;")
    assert "step.sh" in found.script


@pytest.mark.parametrize("more", ["ENV A=1", "RUN true"])
def test_an_instruction_is_never_silently_left_out(more):
    with pytest.raises(ValueError, match="More than"):
        instructions_in(f"FROM x\nRUN true\n{more}\n")


@pytest.mark.parametrize(
    ("stage", "code", "output", "comfyuis_fault"),
    [
        (LANE, 1, ["SyntaxError: invalid syntax", "ComfyUI does not boot: it exited with code 1"], True),
        (LANE, 1, ["ComfyUI does not boot: it exited with code -9"], False),
        (LANE, 1, ["OSError: [Errno 28] No space left on device"], False),
        (LANE, 137, [], False),
        (REQUIREMENTS, 1, [*UV, "No solution found when resolving dependencies"], True),
        (REQUIREMENTS, 2, [*UV, "error: Request failed", "Caused by: dns error"], False),
        (REQUIREMENTS, 1, [*UV, "No solution found", "hint: An index could not be queried (401 Unauthorized)"], False),
        (REQUIREMENTS, 1, [*UV, "Failed to download `av==16.0.1`"], False),
        (REQUIREMENTS, 1, ["No solution found: the runner's pydantic"], False),
    ],
)
def test_only_comfyuis_own_fault_is_a_reason_to_skip(stage, code, output, comfyuis_fault):
    assert isinstance(failure_of(stage, code, output), UnusableComfyUIError) is comfyuis_fault
