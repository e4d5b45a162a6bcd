import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.pack.config import read_config
from comfy_test.model import config as model
from tests.unit.host.samples import SAVED, write

DEFAULTS = (
    "syntax",
    "install",
    "registration",
    "instantiation",
    "static_capture",
    "validation",
    "execution",
    "exercise",
)
FULL = """# Größe, 设置
[test]
levels = ["execution-light", "syntax"]
comfyui_version = "v0.3.75"
python_version = "3.12"
torch_version = "2.9.1"
extra_pip_indices = "https://wheels.example.invalid/simple"
debian_packages = ["ffmpeg"]
install_as = "registry"
res = 720
custom = "tests/check.py"
publish = 'false'
strict = true
ignore = ["weights", { code = "nan-output", node = "Blur" }]
[test.workflows]
cpu = { exclude = ["big"] }
cuda = "all"
timeout = 90
[test.coverage.inputs]
Blur.mode = ["box", "gauss"]
[test.javascript]
namespaces = ["acme"]
[test.verification]
expected_nodes = ["Blur"]
[test.lanes]
lanes = ["linux", "windows-cuda"]
[test.linux]
skip_workflow = true
[env_vars]
MODE = "fast"
THREADS = 2
[node_packs]
Peer = "owner/peer"
"""


def read(root, text, **others):
    write(root, {"comfy-test.toml": text, **others})
    return read_config(root, others)


def refusal(root, text):
    with pytest.raises(ConfigError) as caught:
        read(root, text)
    assert str(caught.value).startswith(str(root / "comfy-test.toml"))
    assert "\n" not in str(caught.value)
    return str(caught.value)


@pytest.mark.parametrize("saved", SAVED)
def test_every_key_is_read_however_the_file_was_saved(root, saved):
    config = read(root, SAVED[saved](FULL))
    test = config.test
    assert config.levels == ("syntax", "install", "registration", "execution_light", "custom")
    assert (test.comfyui_version, test.python_version, test.torch_version) == ("v0.3.75", ("3.12",), "2.9.1")
    assert test.extra_pip_indices == ("https://wheels.example.invalid/simple",)
    assert (test.debian_packages, test.install_as, test.res) == (("ffmpeg",), "registry", 720)
    assert (test.custom, test.publish, test.strict) == ("tests/check.py", False, True)
    assert [(rule.code, rule.node) for rule in test.ignore] == [("weights", None), ("nan-output", "Blur")]
    assert (test.workflow_table.cpu.exclude, test.workflow_table.cuda) == (("big",), ("all",))
    assert test.workflow_table.timeout == 90
    assert test.coverage.inputs == {"Blur": {"mode": ("box", "gauss")}}
    assert (test.javascript.namespaces, test.verification.expected_nodes) == (("acme",), ("Blur",))
    assert config.lanes == ("linux-cpu", "windows-cuda")
    assert config.lane_tables["linux-cpu"].skip_workflow
    assert config.env_vars == {"MODE": "fast", "THREADS": "2"}
    assert config.peers["Peer"].repo == "owner/peer"
    assert config.findings == ()


def test_the_table_reaches_the_lane_unchanged(root):
    test = read(root, FULL).test
    assert model.TestConfig.model_validate_json(test.model_dump_json()).model_dump() == test.model_dump()


@pytest.mark.parametrize("files", [{}, {"comfy-test.toml": ""}, {"comfy-test.toml": "[test]"}])
def test_nothing_is_required(root, files):
    config = read_config(write(root, files))
    assert (config.levels, config.lanes, config.findings) == (DEFAULTS, ("linux-cpu",), ())
    assert (config.test.res, config.test.workflow_table.timeout, config.test.comfyui_version) == (1080, 3600, "latest")


def test_case_hyphens_and_stray_spaces_mean_nothing(root):
    text = """[Test]
    Install-As = " Manager "
    TORCH_VERSION = "Latest "
    Levels = [" Execution-Light "]
    Ignore = "Pip_At_Run"
    [Test.Workflows]
    Timeout = 5
    [Test.Platforms]
    Linux-GPU = "False"
    """
    config = read_config(write(root, {"Comfy-Test.TOML": text}))
    assert (config.test.install_as, config.test.torch_version) == ("manager", "latest")
    assert (config.levels[-1], config.test.ignore[0].code) == ("execution_light", "pip-at-run")
    assert config.test.workflow_table.timeout == 5
    assert "linux-cuda" not in config.lanes
    assert "windows-cuda" in config.lanes


@pytest.mark.parametrize(
    ("text", "lanes"),
    [
        (
            "[test.platforms]\nwindows = false\nwindows_gpu = false\nwindows_portable_cuda = false",
            "linux-cpu linux-cuda windows-portable-cpu macos-cpu",
        ),
        (
            "[test.platforms]\nwindows_desktop_gpu = true\nlinux = false\nlinux_gpu = false\nwindows_portable = false",
            "windows-cpu windows-cuda windows-portable-cuda macos-cpu windows-desktop-cuda",
        ),
        ('[test.platforms]\nplatforms = ["windows_portable", "linux-cuda"]', "linux-cuda windows-portable-cpu"),
        ('[test.lanes]\nlanes = ["macos_desktop", "slim"]', "linux-cpu-slim macos-desktop"),
        ('[test]\nlanes = ["macos"]', "macos-cpu"),
        ("[test.lanes]\nlanes = []", ""),
        ('[test.lanes]\nlanes = ["linux"]\n[test.linux]\nenabled = false\n[test.macos]\nenabled = true', "macos-cpu"),
    ],
)
def test_lanes_in_each_dialect(root, text, lanes):
    assert read(root, text).lanes == tuple(lanes.split())


def test_the_singular_table_serves_only_without_the_plural(root):
    assert read(root, "[test.workflow]\ntimeout = 7").test.workflow_table.timeout == 7
    assert read(root, "[test.workflow]\ntimeout = 7\n[test.workflows]\ntimeout = 8").test.workflow_table.timeout == 8


@pytest.mark.parametrize(
    ("text", "severity", "named"),
    [
        ('[test]\nname = "x"', "note", "`name`"),
        ("[test]\ntimeout = 9", "note", "[test.workflows]"),
        ("[test]\ncpu_only = true", "note", "`cpu_only`"),
        ('[test.workflows]\nscreenshot = "all"', "note", "`screenshot`"),
        ('[test.workflows]\nrocm = "all"', "note", "`rocm`"),
        ('[test.workflows]\ngpu = "all"\ncuda = []', "note", "`gpu`"),
        ("[test.workflow]\n[test.workflows]", "note", "[test.workflow] has"),
        ('[test.windows]\ncomfyui_portable_version = "v0.3.75"', "note", "`comfyui_portable_version`"),
        ('[test]\nauthor = "me"', "warning", "`author`"),
    ],
)
def test_a_key_with_no_effect_is_reported(root, text, severity, named):
    [found] = read(root, text).findings
    assert (found.code, found.severity, found.file) == ("config-no-effect", severity, "comfy-test.toml")
    assert named in found.message


@pytest.mark.parametrize(
    ("text", "nearest"),
    [
        ("[tests]", "test"),
        ("[test]\nlevles = []", "levels"),
        ('[test]\npython = "3.12"', "python_version"),
        ("[test.wrokflows]", "workflows"),
        ("[test.workflows]\ntimout = 1", "timeout"),
        ("[test.workflows]\ncpu = { exlude = [] }", "exclude"),
        ("[test.coverage]\ninput = {}", "inputs"),
        ("[test.javascript]\nnamespace = []", "namespaces"),
        ("[test.linx]", "linux"),
        ("[test.linux]\nskip_workflows = true", "skip_workflow"),
        ('[test]\nlevels = ["registation"]', "registration"),
        ("[test.platforms]\nwindws = true", "windows"),
        ('[test.lanes]\nlanes = ["linux-cdua"]', "linux-cuda"),
        ('[test.lanes]\nlane = ["linux"]', "lanes"),
        ('[test]\nignore = ["nan-outputs"]', "nan-output"),
        ('[node_packs]\nA = { repo = "o/r", comit = "abc" }', "commit"),
    ],
)
def test_a_misspelling_gets_the_nearest_name(root, text, nearest):
    assert refusal(root, text).endswith(f"Did you mean '{nearest}'?")


@pytest.mark.parametrize(
    ("text", "home"),
    [
        ('levels = "all"', "under [test]"),
        ('[test]\ncpu = "all"', "under [test.workflows]"),
        ("[test]\nskip_workflow = true", "under a lane's table, such as [test.linux]"),
        ("[test]\nlinux = true", "under [test.platforms]"),
        ("[test.workflows]\nstrict = true", "under [test]"),
        ("[test.platforms]\nlinux = true\nstrict = true", "under [test]"),
        ('[test.env_vars]\nA = "b"', "at the top of the file, outside [test]"),
    ],
)
def test_a_key_in_the_wrong_table_is_told_where_it_belongs(root, text, home):
    assert refusal(root, text).endswith(f"It belongs {home}.")


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("[test]\npython_version = 3.10", "test.python_version = 3.1. It should be text, in quotes."),
        ("[test]\nres = 10", "test.res = 10. It should be greater than or equal to 240."),
        ('[test]\ninstall_as = "pip"', "test.install_as = \"pip\". It should be 'git', 'manager' or 'registry'."),
        ('[test]\ndebian_packages = ["two words"]', 'test.debian_packages = "two words".'),
        ('[test]\ncustom = ""', 'test.custom = "".'),
        ("[test]\nlevels = []", "The list of levels is empty."),
        ("[test.workflows]\ntimeout = 0", "test.workflows.timeout = 0. It should be greater than 0."),
        ("[test.workflows]\ntimeout = true", "test.workflows.timeout = true. It should be a number."),
        ('[test.workflows]\ntimeout = "5m"', 'test.workflows.timeout = "5m". It should be a valid integer.'),
        ("[test.workflows]\ncpu = true", "test.workflows.cpu = true. It should be a valid list."),
        ("[test.workflows]\ncpu = { exclude = [1] }", "test.workflows.cpu.exclude = 1. It should be text"),
        ('[test.linux]\nenabled = "maybe"', 'test.linux.enabled = "maybe". It should be a valid boolean.'),
        ("[test.coverage.inputs]\nBlur.mode = []", "test.coverage.inputs.Blur.mode = []. The list should have at"),
        ('[node_packs]\nA = { tag = "v1" }', "node_packs.A lacks the key 'repo'."),
        ('[node_packs]\n"../up" = "o/r"', "node_packs.../up"),
        ("[test]\nres = 720\nRes = 480", "The key 'res' is given twice"),
        ("[test.linux]\n[test.linux-cpu]", "Lane linux-cpu has two tables"),
        ("schema = 2", "has format 2, and this comfy-test reads up to 1"),
        ("[test]\nres =\N{NO-BREAK SPACE}720", "(at line 2, column 6). The line is 'res =\\xa0720'."),
        ("```toml\n[test]\n```", "The line is '```toml'."),
        ("[test]\nlevels = [\n", "is not valid TOML"),
        ("[test]".encode("utf-16"), "is not UTF-8"),
        ("# é".encode("cp1252"), "is not UTF-8"),
    ],
)
def test_a_wrong_value_is_named_with_its_key(root, text, says):
    assert says in refusal(root, text)


@pytest.mark.parametrize("rules", ['"Raw_Torch_Load"', '["weights", { code = "raw-torch-load", node = "Blur" }]'])
def test_a_retired_code_under_ignore_loads_with_a_note(root, rules):
    (found,) = read(root, f"[test]\nignore = {rules}").findings

    assert (found.severity, found.code, found.file) == ("note", "config-no-effect", "comfy-test.toml")
    assert found.message == "`raw-torch-load` under `ignore` has no effect: that rule has been removed."


def test_a_named_config_replaces_the_packs_own(root, tmp_path):
    write(root, {"comfy-test.toml": "[test]\nres = 480"})
    write(tmp_path, {"other.toml": "[test]\nres = 720"})
    assert read_config(root, file=tmp_path / "other.toml").test.res == 720
    with pytest.raises(ConfigError, match=r"absent\.toml can't be read: No such file"):
        read_config(root, file=tmp_path / "absent.toml")


@pytest.mark.parametrize("saved", SAVED)
def test_comfy_env_files(root, saved):
    texts = {
        "comfy-env-root.toml": '[node_reqs]\nOld = "o/old"\nBoth = "o/theirs"\n',
        "comfy-env.toml": '[Env_Vars]\nA = "env"\nB = "env"\n[node_packs]\nNew = { repo = "o/new", tag = "v1" }\n'
        '[cuda]\npackages = ["flash-attn"]\n[pypi-dependencies]\nnumpy = "*"\n',
        "nodes/gpu/comfy-env.toml": '[cuda]\npackages = ["nvdiffrast", "flash_attn"]\n[env_vars]\nC = "nested"\n',
    }
    files = {name: SAVED[saved](text) for name, text in texts.items()}
    config = read(root, '[env_vars]\nB = "ours"\n[node_packs]\nBoth = "o/ours"', **files)
    assert config.env_vars == {"A": "env", "B": "ours"}
    assert {name: (peer.repo, peer.tag) for name, peer in config.peers.items()} == {
        "Old": ("o/old", None),
        "New": ("o/new", "v1"),
        "Both": ("o/ours", None),
    }
    assert config.cuda_packages == ("flash_attn", "nvdiffrast")


def test_a_broken_comfy_env_file_is_named(root):
    with pytest.raises(ConfigError, match=r"comfy-env\.toml is not valid TOML"):
        read(root, "", **{"nodes/comfy-env.toml": "[cuda"})
