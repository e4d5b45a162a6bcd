import yaml

from comfy_test.host.pack.checkout import open_local
from comfy_test.host.pack.config import read_config
from comfy_test.host.pack.workflows import Filters, discover, select
from comfy_test.model.levels import DEFAULT_LEVELS
from tests.unit.host.samples import api, editor, write


def running(pack):
    source, table = open_local(pack).source, read_config(pack).test.workflow_table
    return [w.name for w in select(source, discover(source).workflows, table, "cpu", Filters()) if not w.excluded]


def test_the_config_loads_and_means_the_defaults(cli, pack, monkeypatch):
    monkeypatch.chdir(pack)
    done = cli("init")
    assert (done.code, done.out) == (0, f"Wrote {pack / 'comfy-test.toml'}\nNext: comfy-test docker run\n")
    assert (read_config(pack).levels, read_config(pack).findings) == (DEFAULT_LEVELS, ())
    assert '# Found 1 workflow: "blur".\n' in (pack / "comfy-test.toml").read_text("utf-8")


def test_it_leaves_no_workflow_out_but_shows_how(cli, pack):
    files = {
        "pyproject.toml": '[project]\nclassifiers = ["Environment :: GPU :: NVIDIA CUDA"]',
        'workflows/большой "1".json': editor("Loader", values=["sd.safetensors"]),
        "workflows/odd.json": editor("Blur", values=5),
        "workflows/up.json": api("Loader", name="4x.PTH"),
    }
    cli("init", write(pack, files))
    write(pack, {"workflows/z-later.json": editor("Blur")})
    assert running(pack) == ["blur", "odd", "up", "z-later", "большой _1_"]
    text = (pack / "comfy-test.toml").read_text("utf-8")
    write(pack, {"comfy-test.toml": text.replace('cpu = "all"', "").replace("# cpu =", "cpu =")})
    assert running(pack) == ["blur", "odd", "z-later"]


def test_it_lists_no_levels_and_says_how_to_check_scripts(cli, pack):
    cli("init", write(pack, {"eslint.config.js": ""}))
    assert "javascript" not in (pack / "comfy-test.toml").read_text("utf-8")
    cli("init", write(pack, {"web/a.js": ""}), "--force")
    assert "javascript" in (pack / "comfy-test.toml").read_text("utf-8")
    assert read_config(pack).test.levels is None


def test_a_config_is_replaced_only_by_force(cli, pack):
    write(pack, {"Comfy-Test.toml": "not [toml"})
    done = cli("init", pack)
    assert (done.code, "--force" in done.err, (pack / "Comfy-Test.toml").read_text()) == (2, True, "not [toml")
    assert cli("init", pack, "--force").code == 0
    assert [file.name for file in pack.glob("*.toml")] == ["Comfy-Test.toml"]
    assert read_config(pack).test.workflow_table.timeout == 600


def test_it_writes_nothing_into_a_folder_that_is_no_pack(cli, root):
    done = cli("init", root)
    assert (done.code, "is not a node pack" in done.err, list(root.iterdir())) == (2, True, [])


def test_github_writes_a_workflow_and_keeps_the_config(cli, pack):
    write(pack, {"comfy-test.toml": "# mine"})
    assert cli("init", pack, "--github", "--action", "ann/comfy-test@v1.1.0").code == 0
    workflow = yaml.safe_load((pack / ".github/workflows/comfy-test.yml").read_text("utf-8"))

    assert [job["steps"][-1]["uses"] for job in workflow["jobs"].values()] == ["ann/comfy-test@v1.1.0"] * 2
    assert "--comfyui-version latest" in workflow["jobs"]["comfyui-head"]["steps"][-1]["with"]["args"]
    assert "there already" in cli("init", pack, "--github", "--action", "ann/comfy-test@main").err
    assert cli("init", pack, "--github", "--action", "ann/comfy-test@main", "--force").code == 0
    assert (pack / "comfy-test.toml").read_text("utf-8") == "# mine"


def test_an_action_that_is_no_reference_is_refused(cli, pack):
    done = cli("init", pack, "--github", "--action", "ann/comfy-test@main\nrun: more")

    assert (done.code, (pack / ".github").exists()) == (2, False)
