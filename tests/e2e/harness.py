"""Runs the real command on the real engine, and makes the packs and wheels to run it on."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

ROOT = Path(__file__).parents[2]
PACKS = ROOT / "tests/packs"
EXAMPLE = ROOT / "examples/ComfyUI-Swatches"
NO_FILM = {"COMFY_TEST_INSTALL_VIDEO": "off"}
"""It takes seconds after each run, and has tests of its own."""
COMMAND = [sys.executable, "-m", "comfy_test"]


@dataclass
class Run:
    exit_code: int
    stdout: str
    terminal: str

    @cached_property
    def lanes(self):
        assert self.stdout, self.terminal
        return json.loads(self.stdout)

    @property
    def results(self):
        return self.lanes[0]

    @property
    def folder(self):
        return Path(self.results["dir"])

    @property
    def levels(self):
        return {level["name"]: level["status"] for level in self.results["level_results"]}

    @property
    def workflows(self):
        return {workflow["name"]: workflow for workflow in self.results["workflows"]}

    @property
    def complaints(self):
        return [found for found in self.results["findings"] if found["severity"] != "note"]

    def finding(self, code, severity, *words, **fields):
        """The finding of that code that has all the words somewhere in it, and those fields."""
        for found in self.results["findings"]:
            text = " ".join(str(value) for value in found.values())
            fits = all(word in text for word in words) and fields.items() <= found.items()
            if (found["code"], found["severity"]) == (code, severity) and fits:
                return found
        raise AssertionError(f"No {severity} {code} with {words} and {fields} in:\n{self.terminal}")


def comfy_test(*arguments, env=None, command=COMMAND, cwd=None):
    environment = {
        name: str(value) for name, value in {**os.environ, **NO_FILM, **(env or {})}.items() if value is not None
    }
    done = subprocess.run([*command, *map(str, arguments)], env=environment, cwd=cwd, capture_output=True, text=True)
    return Run(done.returncode, done.stdout, done.stderr)


def docker_run(pack, logs, *flags, **options):
    return comfy_test("docker", "run", pack, "--json", "--logs", logs, *flags, **options)


def copy_of(kind, into):
    """Out of this repository, so that nothing of its git or its .gitignore counts."""
    return shutil.copytree(PACKS / kind, into / kind)


def bundle(folder, kinds):
    """One pack that holds several seeded ones as subpackages, so that they share a boot."""
    entry, requirements = ["NODE_CLASS_MAPPINGS = {}"], []
    for kind in kinds:
        name = kind.replace("-", "_")
        inner = shutil.copytree(PACKS / kind, folder / name)
        entry += [f"from . import {name}", f"NODE_CLASS_MAPPINGS.update({name}.NODE_CLASS_MAPPINGS)"]
        for shared in ("web", "workflows"):
            if (inner / shared).exists():
                shutil.copytree(inner / shared, folder / shared, dirs_exist_ok=True)
                shutil.rmtree(inner / shared)
        if (inner / "install.py").exists():
            (inner / "install.py").rename(folder / "install.py")
        if (inner / "requirements.txt").exists():
            requirements.append((inner / "requirements.txt").read_text())
    if (folder / "web").exists():
        entry.append('WEB_DIRECTORY = "web"')
    write(folder, {"__init__.py": "\n".join(entry) + "\n", "requirements.txt": "".join(requirements)})
    return folder


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return folder


def wheel(folder, name, version, files, requires=()):
    stem = f"{name.replace('-', '_')}-{version}"
    metadata = [f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}", *(f"Requires-Dist: {r}" for r in requires)]
    files = {
        **files,
        f"{stem}.dist-info/METADATA": "\n".join(metadata) + "\n",
        f"{stem}.dist-info/WHEEL": "Wheel-Version: 1.0\nGenerator: tests\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
    }
    record = f"{stem}.dist-info/RECORD"
    folder.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(folder / f"{stem}-py3-none-any.whl", "w") as archive:
        for path, text in {**files, record: "".join(f"{path},,\n" for path in [*files, record])}.items():
            archive.writestr(path, text)


def git(folder, *arguments, **env):
    identity = ["-c", "user.name=Tests", "-c", "user.email=tests@example.invalid", "-c", "commit.gpgsign=false"]
    done = subprocess.run(
        ["git", *identity, *arguments],
        cwd=folder,
        env={**os.environ, **env},
        check=True,
        capture_output=True,
        text=True,
    )
    return done.stdout.strip()


def commit_all(folder, message="Everything", **env):
    git(folder, "init", "--quiet", "--initial-branch=main")
    git(folder, "add", "--all")
    git(folder, "commit", "--quiet", "--allow-empty", "--message", message, **env)
    return git(folder, "rev-parse", "HEAD")
