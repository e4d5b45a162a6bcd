import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.io.git import Git
from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.plan.environment import egress_for
from comfy_test.host.plan.plan import plan_run, secrets_of
from comfy_test.host.request import Native, Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model.job import Job
from tests.unit.host.samples import editor, write

CONFIG = """[test]
python_version = ["3.11.9", "3.12"]
torch_version = "2.8.0"
comfyui_version = "v0.3.75"
install_as = "manager"
res = 720
extra_pip_indices = ["https://a.invalid", "https://b.invalid"]
[test.workflows]
timeout = 30
[env_vars]
A = "config"
B = "config"
"""
HOOK = "[test]\ncustom = '.\\tests\\check.py'"


def plans(root, text="", **asked):
    write(root, {"comfy-test.toml": text, "tests/check.py": "", "workflows/a.json": editor("Blur")})
    request, pack = Request(**asked), open_local(root)
    return plan_run(request, pack, read_config(root, pack.source.files, request.config), Git(Sources()))


def choices(plan):
    job, spec = plan.job, plan.spec
    return spec.python, spec.torch, spec.comfyui_version, job.install_as, job.limits.workflow_seconds


def test_a_request_beats_the_config_which_beats_the_default(root):
    asked = {"python": "3.10", "torch": "2.9.0", "comfyui_version": "Latest", "install_as": ("git",), "timeout": 5}
    assert choices(*plans(root)) == (None, None, "latest", "git", 3600)
    assert choices(plans(root, CONFIG)[0]) == ("3.11", "2.8.0", "v0.3.75", "manager", 30)
    assert choices(*plans(root, CONFIG, **asked)) == ("3.10", "2.9.0", "latest", "git", 5)


def test_an_attached_run_lists_exercise_as_skipped_with_a_next_step(root):
    [plan] = plans(root, native=Native(server_url="http://127.0.0.1:1"))

    assert "exercise" in plan.job.levels
    assert "docker run" in plan.next_steps[plan.job.skipped_levels["exercise"]]


def test_a_list_of_pythons_is_a_matrix(root):
    listed = plans(root, CONFIG, install_as=("git", "registry"))

    assert {plan.name: (plan.spec.python, *plan.job.config.python_version) for plan in listed} == {
        f"linux-cpu+py{python}{route}": (python, python) for python in ("3.11", "3.12") for route in ("", "+registry")
    }


def test_a_drawn_python_is_recorded(root):
    drawn = [
        plan for _ in range(30) for plan in plans(root, CONFIG.replace("[test]", "[test]\ndraw_one_python = true"))
    ]

    assert len(drawn) == 30
    assert {(plan.name, plan.spec.python, plan.settings.python, plan.settings.python_drawn_from) for plan in drawn} == {
        ("linux-cpu", python, python, ("3.11", "3.12")) for python in ("3.11", "3.12")
    }


def test_the_lane_gets_only_the_variables_that_were_named(root, monkeypatch):
    monkeypatch.setenv("GH_TOKEN", "token")
    [plan, _] = plans(root, CONFIG, env={"B": "flag"}, secrets={"KEY": "s"})
    extra = dict.fromkeys(["PIP_EXTRA_INDEX_URL", "UV_EXTRA_INDEX_URL"], "https://a.invalid https://b.invalid")
    assert plan.job.env == {"A": "config", "B": "flag", "KEY": "s", **extra}


def test_the_proxy_goes_along_but_never_for_the_lanes_own_address(root, monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "http://shell.invalid")
    monkeypatch.setenv("no_proxy", ".corp")
    env = plans(root)[0].job.env
    assert (env["https_proxy"], env["NO_PROXY"]) == ("http://127.0.0.1:8190", "127.0.0.1,localhost,.corp")
    sources = Sources(proxy="http://me:made-up@flag.invalid")
    assert "made-up" not in plans(root, sources=sources)[0].job.model_dump_json().replace("\\", "")
    assert egress_for(Request(sources=sources)).proxies == ((8190, sources.proxy),)
    assert plans(root, sources=sources, native=Native())[0].job.env["HTTPS_PROXY"] == sources.proxy


def test_the_job_survives_its_journey_as_json(root):
    job = plans(root, CONFIG + "[test.platforms]\nlinux = true\nlanes = ['macos']")[0].job
    assert Job.model_validate_json(job.model_dump_json()).model_dump() == job.model_dump()
    assert (job.sidecar.width, job.sidecar.height) == (1280, 720)


def test_a_browser_only_for_levels_that_need_one(root):
    [plan] = plans(root, levels=("instantiation",))
    assert (plan.job.sidecar, plan.spec.browser) == (None, False)


def test_a_plan_for_each_lane_and_route(root):
    names = [plan.name for plan in plans(root, lanes=("linux", "slim", "linux-cpu"), install_as=("git", "registry"))]
    assert names == ["linux-cpu", "linux-cpu+registry", "linux-cpu-slim", "linux-cpu-slim+registry"]


def test_a_hook_that_a_flag_drops_is_shown_as_dropped(root):
    [whole] = plans(root, HOOK, levels=("all",))
    assert (whole.job.levels[-2], whole.job.config.custom, whole.dropped_levels) == ("custom", "tests/check.py", {})
    assert plans(root, HOOK, levels=("syntax",))[0].dropped_levels == {"custom": "--levels leaves it out"}
    assert list(plans(root, HOOK, last_level="execution")[0].dropped_levels) == [
        "static_capture",
        "validation",
        "exercise",
        "custom",
    ]


def test_skip_workflow_is_for_its_own_lane(root):
    linux, slim = plans(root, "[test.linux]\nskip_workflow = true", lanes=("linux", "slim"))
    assert (list(linux.job.skipped_levels), slim.job.skipped_levels) == (["execution_light", "execution"], {})


def test_workflows_are_looked_for_beside_a_named_config(root, tmp_path):
    file = write(tmp_path / "apart", {"ci.toml": ""}) / "ci.toml"
    assert [workflow.name for workflow in plans(root, config=file)[0].job.workflows] == ["a"]
    write(file.parent, {"workflows/b.json": editor("Blur")})
    assert [workflow.name for workflow in plans(root, config=file)[0].job.workflows] == ["b"]


@pytest.mark.parametrize(
    ("text", "asked", "says"),
    [
        ("", {"python": "3.9"}, "no lane for Python 3.9"),
        ('[test]\ntorch_version = "latest."', {}, "Unknown torch version 'latest.'"),
        ("", {"lanes": ("macos",)}, "no image for lane macos-cpu"),
        ("", {"levels": ("custom",)}, "The custom level needs a hook"),
        ('[test]\ncustom = "test/check.py"', {}, "Did you mean 'tests/check.py'"),
    ],
)
def test_what_cannot_be_planned(root, text, asked, says):
    with pytest.raises(ConfigError, match=says):
        plans(root, text, **asked)


def test_passwords_in_urls_are_secrets_too(root):
    config = read_config(write(root, {"comfy-test.toml": '[test]\nextra_pip_indices = "https://u:p%40ss@a.invalid"'}))
    request = Request("ssh://git@a.invalid/p", secrets={"K": "key"}, sources=Sources(proxy="http://me:pw@p.invalid"))
    assert set(secrets_of(request, config)) == {"key", "u:p%40ss", "p%40ss", "p@ss", "me:pw", "pw"}


def test_a_linux_cpu_lane_repeats_on_the_simulated_gpu_unless_the_config_says_no(root):
    asked = ("linux-cpu", "linux-simulated-gpu", "linux-cuda", "windows-wine-cpu")
    switched_off = "[test.exercise]\nsimulated_gpu = false"

    assert [plan.job.simulated_gpu for plan in plans(root, lanes=asked)] == ["repeat", "lane", "off", "off"]
    assert [plan.job.simulated_gpu for plan in plans(root, switched_off, lanes=asked[:2])] == ["off", "lane"]


def test_the_simulated_lane_has_the_cpu_image_no_cuda_and_no_goldens(root):
    cpu, simulated = plans(root, lanes=("linux-cpu", "linux-simulated-gpu"))

    assert (simulated.spec, simulated.job.cuda, simulated.lane.backend) == (cpu.spec, None, "cpu")
    assert (list(cpu.job.goldens.tolerances), simulated.job.goldens.tolerances) == (["a"], {})
    with pytest.raises(ConfigError, match="has no goldens"):
        plans(root, lanes=("linux-simulated-gpu",), update_goldens=True)
