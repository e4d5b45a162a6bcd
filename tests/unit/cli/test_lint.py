import json
import subprocess
import sys

import pytest

from tests.unit.host.samples import NODES, bound_by_permissions, write

GLOBALS = {"web/a.js": "".join(f"window.value{n} = 1;\n" for n in range(5))}
CUDA = NODES + "def run(x):\n    return x.cuda()\n"


def test_a_clean_pack(cli, pack, monkeypatch):
    monkeypatch.chdir(pack)
    done = cli("lint")
    assert (done.code, done.out) == (0, "passed  syntax\nskipped javascript  no script was found\n")


def test_nothing_to_read_is_not_shown_as_passed(cli, root):
    assert "passed" not in cli("lint", write(root, {"pyproject.toml": "", "requirements.txt": ""})).out
    assert json.loads(cli("lint", root, "--json").out)["results"]["syntax"]["skipped"] == "no Python file was found"


def test_an_error_fails_with_its_place_and_next_step(cli, pack):
    done = cli("lint", write(pack, {"мой узел.py": "x = 1\ndef f(:\n"}))
    assert done.code == 1
    assert done.out.startswith("error syntax-error  мой узел.py:2\n")
    assert "\n  Next: " in done.out
    assert "failed  syntax      1 error\n" in done.out


@pytest.mark.parametrize(
    ("config", "flags", "code"),
    [
        ("", [], 0),
        ("", ["--strict"], 1),
        ("", ["--strict", "-k", "syntax"], 0),
        ("strict = true", [], 1),
        ('ignore = ["global-write"]', ["--strict"], 0),
        ('ignore = [{ code = "global-write", node = "Blur" }]', ["--strict"], 1),
    ],
)
def test_warnings_fail_only_when_strict_and_not_ignored(cli, pack, config, flags, code):
    assert cli("lint", write(pack, {"comfy-test.toml": f"[test]\n{config}", **GLOBALS}), *flags).code == code


def test_repeats_of_a_code_are_counted_unless_verbose(cli, pack):
    short = cli("lint", write(pack, GLOBALS)).out
    assert short.count("warning global-write") == 3
    assert "--verbose shows 2 more: 2 global-write\n" in short
    assert "passed  javascript  5 warnings\n" in short
    assert cli("lint", pack, "-v").out.count("warning global-write") == 5


def test_a_finding_of_two_checks_is_shown_once(cli, pack):
    out = cli("lint", write(pack, {"__init__.py": "x.cuda()"}), "-k", "syntax,accel").out
    assert (out.count("device-hardcoded"), out.count("1 warning")) == (1, 2)


def test_ignored_files_are_not_read(cli, pack):
    assert cli("lint", write(pack, {".gitignore": "scratch.py", "scratch.py": "def f(:"})).code == 0


def test_json(cli, pack):
    write(pack, {"comfy-test.toml": '[test]\nname = "x"', **GLOBALS})
    report = json.loads(cli("lint", pack, "--json", "--strict", "-k", "All", "-k", "hazards").out)
    assert (report["pack_dir"], report["passed"]) == (str(pack), False)
    assert {name: result["passed"] for name, result in report["results"].items()} == {
        "syntax": True,
        "javascript": False,
        "hazards": True,
    }
    assert "`name` under [test] has no effect" in report["config_warning"]
    scripts = report["results"]["javascript"]
    assert (scripts["web_dir"], scripts["findings"][0]["rule"]) == ("web", "global-write")
    assert "window.value0" in scripts["error"]


def test_wrong_usage(cli, pack):
    assert vars(cli("lint", "absent")) == {"code": 2, "out": "", "err": "comfy-test: absent is not a folder.\n"}
    assert "Did you mean 'hazards'?" in cli("lint", pack, "-k", "hazard").err
    assert cli("lint", write(pack, {"comfy-test.toml": "[test]\nstrct = true"})).code == 2


def test_an_unreadable_file_is_named(pack):
    (pack / "requirements.txt").chmod(0)
    command = [*bound_by_permissions(), sys.executable, "-m", "comfy_test", "lint", pack]
    done = subprocess.run(command, capture_output=True, encoding="utf-8", check=False)
    assert done.returncode == 2
    assert "requirements.txt can't be read: Permission denied" in done.stderr


@pytest.mark.parametrize("text", ["x=" + "[" * 100_000, ".".join("a" * 20_000) + "=1"], ids=["nested", "long-key"])
def test_a_pyproject_that_exhausts_the_parser_is_invalid_toml(cli, pack, text):
    (pack / "pyproject.toml").write_text(text)

    done = cli("lint", pack)

    assert (done.code, "pyproject.toml is not valid TOML" in done.out) == (0, True), done.err


@pytest.mark.parametrize("name", ["data.py", "web/bundle.js"])
def test_a_huge_file_gets_a_note_and_is_not_parsed(cli, pack, name):
    (pack / name).parent.mkdir(exist_ok=True)
    (pack / name).write_text("X=[" + "1.5," * 600_000 + "]")

    done = cli("lint", pack)

    assert (done.code, f"file-too-large  {name}" in done.out) == (0, True), done.out


@pytest.mark.parametrize(
    "code",
    [
        'import nodes, os\nnodes.EXTENSION_WEB_DIRS["x"] = os.path.join(os.path.dirname(__file__), "ui", "js")',
        'HERE = Path(__file__).parent\nWEB_DIRECTORY = str(HERE / "ui" / "js")',
        'FOLDER = "ui"\nWEB_DIRECTORY = f"./{FOLDER}/js"',
        "from .settings import WEB_DIRECTORY",
    ],
)
def test_the_scripts_of_a_computed_web_folder_are_checked(cli, pack, code):
    files = {"__init__.py": code, "ui/js/a.js": "window.cache = 1"}
    files |= {"settings.py": 'WEB_DIRECTORY = "./ui/js"'}
    assert "global-write  ui/js/a.js:1" in cli("lint", write(pack, files)).out


def test_a_web_folder_that_only_a_run_can_tell_is_not_called_absent(cli, pack):
    done = cli("lint", write(pack, {"__init__.py": "WEB_DIRECTORY = choose()", "ui/a.js": ""}))
    assert "can't be told without a run" in done.out


@pytest.mark.parametrize("command", ["lint", "coverage"])
@pytest.mark.parametrize("folder", ["empty", "web", ".."])
def test_a_folder_that_is_no_pack_is_wrong_usage(cli, pack, command, folder):
    write(pack, {"web/a.js": "", "../loose_node.py": ""}).joinpath("empty").mkdir()
    done = cli(command, pack / folder)
    assert (done.code, "is not a node pack" in done.err) == (2, True)


def test_a_failure_by_warnings_names_strict(cli, pack):
    done = cli("lint", write(pack, {"web/a.js": "window.cache = 1"}), "--strict")
    assert (done.code, "--strict" in done.out) == (1, True)
