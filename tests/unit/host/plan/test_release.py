"""When `registry`, `upgrade` and `pytest` join a run, and what the host finds out for them."""

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.earlier import check_out
from comfy_test.host.plan.plan import plan_run
from comfy_test.host.request import Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model.levels import DEFAULT_LEVELS
from tests.e2e.harness import commit_all, git
from tests.unit.host.samples import write

THREE = ("registry", "upgrade", "pytest")
PYPROJECT = '[tool.comfy]\nrequires-comfyui = ">=0.3.60,<1.0.0"\n'


def plans(root, **asked):
    pack = open_local(root)
    return plan_run(Request(pack=str(root), **asked), pack, read_config(root), Git(Sources()))


def job(root, **asked):
    [plan] = plans(root, **asked)
    return plan.job


@pytest.fixture
def released(pack):
    for tag in ("v1.9.0", "v1.10.0", "v2.0.0-beta.1", "nightly"):
        commit_all(write(pack, {"version.txt": tag}))
        git(pack, "tag", tag)
    commit_all(write(pack, {"pyproject.toml": PYPROJECT, "tests/test_a.py": "def test_a(): pass\n"}))
    return pack


def test_none_joins_a_pack_that_it_does_not_apply_to(pack):
    write(pack, {"test_nodes.py": "class Tester_: pass".lower(), "scenarios/scenarios.toml": ""})
    write(pack, {"scenarios/test_panel.py": "def test_panel(): pass\n"})

    assert job(pack).levels == DEFAULT_LEVELS
    assert job(pack, levels=("all",)).earlier is None


@pytest.mark.parametrize(
    ("asked", "in_job", "unnamed"),
    [
        ({}, THREE, THREE),
        ({"levels": ("all",)}, THREE, THREE),
        ({"levels": ("default", "PyTest")}, THREE, ("registry", "upgrade")),
        ({"since": "v1.9.0"}, THREE, ("registry", "pytest")),
        ({"levels": ("registry",)}, ("registry",), ()),
        ({"levels": ("execution",)}, (), ()),
        ({"last_level": "validation"}, (), ()),
    ],
)
def test_a_level_is_strict_only_if_it_is_named(released, asked, in_job, unnamed):
    planned = job(released, **asked)

    assert (tuple(name for name in planned.levels if name in THREE), planned.unnamed_levels) == (in_job, unnamed)


def test_a_flag_does_not_weaken_a_level_that_the_config_names(released):
    write(released, {"comfy-test.toml": '[test]\nlevels = ["pytest"]'})

    assert job(released, levels=("all",)).unnamed_levels == ("registry", "upgrade")


def test_the_release_is_the_highest_tag_that_is_not_the_code_under_test(released):
    assert job(released).earlier.ref == "v1.10.0"
    git(released, "tag", "2.0")
    assert job(released).earlier.ref == "v1.10.0"
    assert job(write(released, {"version.txt": "edited"})).earlier.ref == "2.0"


@pytest.mark.parametrize(("ref", "words"), [("v1.9", "Did you mean 'v1.9.0'"), ("--all", "no tag, branch or commit")])
def test_a_ref_that_does_not_exist_is_refused(released, ref, words):
    with pytest.raises(ConfigError, match=words):
        job(released, since=ref)


def test_a_branch_that_is_not_checked_out_gets_a_note(released):
    [other], [same] = plans(released, branch="v1.9.0"), plans(released, branch="main")

    assert (["does not test v1.9.0" in found.message for found in other.findings], same.findings) == ([True], ())


def test_since_needs_a_repository(pack):
    with pytest.raises(ConfigError, match="has no commit"):
        job(pack, since="v1.0.0")


def test_a_release_is_checked_out_without_touching_the_pack(released, tmp_path):
    earlier = check_out("HEAD~3", open_local(released), tmp_path / "earlier", Git(Sources()), 2**20)

    assert (earlier.source.text("version.txt"), "pyproject.toml" in earlier.source.files) == ("v1.10.0", False)
    assert git(released, "status", "--porcelain") == ""


def test_the_host_lists_what_the_archive_lacks_and_what_ruff_finds(released):
    files = {"a.py": "x = 1; eval('x')\nexec('')  # noqa: S102\n", "dev.py": "eval('')\n", "é.txt": ""}
    commit_all(write(released, {**files, ".comfyignore": "dev.py", "ruff.toml": "fix = true\nexclude = ['*']"}))
    found = job(write(released, {"new.py": "exec('')"})).registry

    assert found.left_out == {
        "dev.py": ".comfyignore names it",
        "new.py": "git does not track it",
        "é.txt": "its name is not ASCII",
    }
    assert [(each.rule, each.file, each.line) for each in found.violations] == [
        ("E702", "a.py", 1),
        ("S307", "a.py", 1),
    ]


def test_the_config_lists_versions_and_routes(released):
    config = '[test]\ncomfyui_version = ["Oldest", "latest"]\ninstall_as = ["git", "Registry"]'
    planned = plans(write(released, {"comfy-test.toml": config}))

    assert [(plan.spec.comfyui_version, plan.job.install_as) for plan in planned] == [
        (version, route) for version in ("v0.3.60", "latest") for route in ("git", "registry")
    ]
    assert len({plan.name for plan in planned}) == 4


def test_oldest_needs_a_declared_version(pack):
    with pytest.raises(ConfigError, match="requires-comfyui"):
        job(pack, comfyui_version="oldest")
