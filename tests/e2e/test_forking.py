"""A server that is forked from a held boot must be one that a whole boot would have given."""

import json
import re

import pytest

from tests.e2e.harness import PACKS, bundle, copy_of, docker_run, wheel, write
from tests.e2e.test_seeded_faults import LOUD, QUIET

NODES = """
import asyncio, json, os, pathlib, random, zlib
import folder_paths, numpy, torch, transformers
import comfy.utils

temp = pathlib.Path(folder_paths.get_temp_directory())
print("LOADED", json.dumps({
    "random": [random.random(), numpy.random.rand(), torch.rand(1).item()],
    "left": [file.name for file in temp.glob("*")],
    "in a task": asyncio.current_task() is not None,
    "sum": torch.ones(2000, 2000).matmul(torch.ones(2000, 1)).sum().item(),
    "patched": hasattr(comfy.utils, "IN_MEMORY"),
    "edited": hasattr(comfy.utils, "ON_DISK"),
    "models are recorded": "probe" in transformers.utils.import_utils.create_import_structure_from_path.__module__,
    "models": zlib.crc32(" ".join(sorted(name for name in transformers.__all__ if "eeded" not in name)).encode()),
    "added model": "SeededConfig" in transformers.__all__,
}))

class Does:
    INPUT_TYPES = classmethod(lambda _: {"required": {"what": ("STRING", {})}})
    RETURN_TYPES, FUNCTION, OUTPUT_NODE = (), "run", True

    def run(self, what):
        comfy.utils.IN_MEMORY = True
        (temp / "file").touch()
        if what == "edit":
            with open(comfy.utils.__file__, "a") as core:
                core.write("\\nON_DISK = True\\n")
            model = pathlib.Path(transformers.__file__).parent / "models/bert/configuration_seeded.py"
            model.write_text('__all__ = ["SeededConfig"]')
        if what == "exit":
            os._exit(7)
        return {"pass": ()}[what]

NODE_CLASS_MAPPINGS, WEB_DIRECTORY = {"Does": Does}, "web"
"""
STEPS = ("raise", "pass", "exit", "edit", "pass")


def run_steps(folder, steps, files=(), **options):
    workflows = {
        f"workflows/{number}-{what}.json": json.dumps({"1": {"class_type": "Does", "inputs": {"what": what}}})
        for number, what in enumerate(steps)
    }
    pack = write(folder / "pack", {"__init__.py": NODES, "web/a.js": "", **workflows, **dict(files)})
    return docker_run(pack, folder, "--levels", "execution", **options)


def boots_of(run):
    """Returns the count of whole boots, and what the pack saw each time that it was loaded."""
    log = (run.folder / "server.log").read_text()
    return log.count("ComfyUI version: "), [json.loads(seen) for seen in re.findall(r"LOADED (.*)", log)]


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return run_steps(tmp_path_factory.mktemp("forking"), STEPS)


def test_each_failure_is_found_and_spoils_no_later_workflow(run):
    assert [each["status"] for each in run.workflows.values()] == ["fail", "pass", "fail", "fail", "pass"]
    run.finding("server-exited", "error", "code 7", workflow="2-exit")


def test_only_a_change_to_what_the_boot_read_costs_a_whole_boot(run):
    whole, loads = boots_of(run)

    assert (whole, [each["edited"] for each in loads]) == (2, [False, False, False, True])


def test_the_recorded_models_of_transformers_are_the_real_ones_and_are_used_until_its_files_change(run):
    _, (first, *_, last) = boots_of(run)

    assert (first["models are recorded"], first["added model"]) == (True, False)
    assert (last["models are recorded"], last["added model"], last["models"]) == (False, True, first["models"])


def test_a_fork_has_nothing_of_the_last_server(run):
    _, loads = boots_of(run)

    assert {(each["patched"], *each["left"], each["in a task"], each["sum"]) for each in loads} == {(False, True, 4e6)}
    assert len({number for each in loads for number in each["random"]}) == 3 * len(loads)


def test_the_page_stays_open_unless_the_server_died_under_it(run):
    assert run.terminal.count("Opening the frontend") == 2
    assert (run.folder / "videos/4-pass/driver.mp4").stat().st_size


@pytest.mark.slow
def test_a_boot_that_has_a_second_thread_is_not_forked(tmp_path):
    thread = "import sys, threading, time; 'launch' in sys.orig_argv[1] and "
    thread += "threading.Thread(target=time.sleep, args=(999,), daemon=True).start()\n"
    wheel(tmp_path / "wheels", "comfy_test_thread", "1.0", {"threaded.pth": thread})

    run = run_steps(
        tmp_path,
        ("exit", "pass"),
        {"requirements.txt": "comfy_test_thread==1.0"},
        env={"COMFY_LOCAL_WHEELS": tmp_path / "wheels"},
    )

    run.finding("server-exited", "error", "code 7")
    assert (boots_of(run)[0], run.workflows["1-pass"]["status"]) == (2, "pass")


@pytest.mark.slow
def test_a_prestartup_script_runs_before_every_server(tmp_path):
    run = run_steps(tmp_path, ("raise", "pass"), {"prestartup_script.py": "print('BEFORE')"})

    assert boots_of(run)[0] == (run.folder / "server.log").read_text().count("BEFORE") == 2


GROUPS = {"quiet": [*QUIET], "loud": [*LOUD]}
GROUPS |= {pack.name: [pack.name] for pack in sorted(PACKS.iterdir()) if pack.name not in QUIET | LOUD}


@pytest.mark.slow
@pytest.mark.parametrize("group", GROUPS)
def test_forks_and_whole_boots_give_the_same_verdict(tmp_path, group):
    pack = bundle(tmp_path / "seeded", GROUPS[group]) if GROUPS[group][1:] else copy_of(group, tmp_path)

    def verdict(*flags):
        run = docker_run(pack, tmp_path / "logs", "--memory", "2g", "--timeout", "20", *flags)
        places = {(*map(each.get, ("code", "severity", "node", "file", "line")),) for each in run.complaints}
        return run.exit_code, run.levels, places, {name: each["status"] for name, each in run.workflows.items()}

    assert verdict() == verdict("--env", "COMFY_TEST_WHOLE_BOOTS=1")
