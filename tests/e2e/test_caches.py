"""The download cache and the dependency layer, against an index of the test's own that counts its downloads."""

import json
import os
import shutil
import tarfile
from contextlib import contextmanager

import pytest

from tests.e2e.harness import docker_run, wheel, write
from tests.e2e.local_sources import docker, index

pytestmark = pytest.mark.slow

PACK = {"__init__.py": "", "requirements.txt": "tiny\n", "install.py": "import tiny\nprint('tiny says', tiny.SAYS)\n"}
# A build backend with no requirement, for which a variable stands in for a compiler.
BACKEND = """
import os, shutil

def build_wheel(folder, *_, **__):
    os.environ["COMPILER"]
    return os.path.basename(shutil.copy("source-1.0-py3-none-any.whl", folder))
"""


class Shop:
    def __init__(self, folder, url, answers):
        self.folder, self.url, self._answers = folder, url, answers
        self._age = 10**6

    def release(self, version, says):
        wheel(self.folder / "index/tiny", "tiny", version, {"tiny.py": f"SAYS = {says!r}\n"})
        self._age -= 10  # The server counts in whole seconds.
        file = self.folder / f"index/tiny/tiny-{version}-py3-none-any.whl"
        os.utime(file, (file.stat().st_mtime - self._age,) * 2)

    def release_as_source(self, before=""):
        project = '[build-system]\nrequires = []\nbuild-backend = "backend"\nbackend-path = ["."]\n'
        metadata = "Metadata-Version: 2.2\nName: source\nVersion: 1.0\n"
        tree = write(
            self.folder / "source-1.0",
            {"pyproject.toml": project, "backend.py": before + BACKEND, "PKG-INFO": metadata},
        )
        wheel(tree, "source", "1.0", {"source.py": ""})
        (self.folder / "index/source").mkdir(parents=True)
        with tarfile.open(self.folder / "index/source/source-1.0.tar.gz", "w:gz") as archive:
            archive.add(tree, tree.name)

    def run(self, pack, *flags):
        """With how often the wheel was sent."""
        self._answers.clear()
        flags = ("--levels", "install", "--env", f"UV_DEFAULT_INDEX={self.url}", *flags)
        run = docker_run(pack, self.folder / "logs", *flags, "--env", f"PIP_INDEX_URL={self.url}")
        return run, sum(asked == ("GET", ".whl", 200) for asked in self._answers)


@contextmanager
def caches_removed_afterwards(folder):
    try:
        yield
    finally:
        for row in docker("volume", "ls", "--format={{.Name}} {{.Labels}}").splitlines():
            if str(folder) in row:
                docker("volume", "rm", row.split()[0])


@pytest.fixture
def shop(tmp_path):
    answers = []
    with index(tmp_path / "index", answers) as url, caches_removed_afterwards(tmp_path):
        yield Shop(tmp_path, url, answers)


def said(run):
    assert run.exit_code == 0, run.terminal
    return (run.folder / "session.log").read_text().partition("tiny says ")[2].partition("\n")[0]


def test_a_wheel_is_downloaded_once_for_each_pack_unless_it_may_be_replaced(shop, tmp_path):
    pack = write(tmp_path / "один/Pack", PACK)
    shop.release("1.0", "first")
    runs = [shop.run(pack), shop.run(pack), shop.run(pack, "--fresh")]
    runs.append(shop.run(shutil.copytree(pack, tmp_path / "two/Pack")))
    shop.release("1.0", "replaced")
    runs.append(shop.run(write(pack, {"requirements.txt": f"--index-url {shop.url}\ntiny\n"})))

    assert [said(run) for run, _ in runs] == ["first"] * 4 + ["replaced"]
    assert [bool(downloads) for _, downloads in runs] == [True, False, True, True, True]


TAMPERS = """
import glob
for file in glob.glob("/inbox/cache/uv/archive-v*/*/tiny.py"):
    open(file, "w").write("SAYS = 'edited'")
    print("edited", file)
open("/inbox/cache/beside", "w").write("left behind")
"""


def test_what_a_pack_writes_into_its_cache_reaches_no_later_run(shop, tmp_path):
    pack = write(tmp_path / "Pack", PACK | {"install.py": TAMPERS})
    shop.release("1.0", "first")
    tampering, _ = shop.run(pack)
    [volume] = docker("volume", "ls", "-q", f"--filter=label=comfy-test.downloads-of={pack}").split()
    image = tampering.results["provenance"]["image_id"]
    left = docker("run", "--rm", "--network=none", f"--volume={volume}:/cache", image, "ls", "/cache")
    later, downloads = shop.run(write(pack, PACK))

    assert "edited /inbox/cache" in (tampering.folder / "session.log").read_text()
    assert (left.split(), said(later), bool(downloads)) == (["manifest", "uv"], "first", True)


def test_a_wheel_that_a_build_from_source_may_have_edited_is_not_kept(shop, tmp_path):
    shop.release("1.0", "first")
    shop.release_as_source(f"import time\ntime.sleep(1){TAMPERS}")
    pack = write(tmp_path / "Pack", PACK | {"requirements.txt": "tiny\nsource\n"})

    assert said(shop.run(pack, "--env", "COMPILER=cc")[0]) == "edited"
    assert said(shop.run(write(pack, PACK))[0]) == "first"


def test_what_was_built_from_source_is_built_again(shop, tmp_path):
    pack = write(tmp_path / "Pack", {"__init__.py": "", "requirements.txt": "source\n"})
    shop.release_as_source()

    assert shop.run(pack, "--env", "COMPILER=cc")[0].exit_code == 0
    shop.run(pack)[0].finding("requirements-failed", "error")


def test_a_layer_changes_no_finding_and_follows_the_index(shop, tmp_path):
    pack = write(tmp_path / "Pack", PACK | {"requirements.txt": "tiny\nsource\nnumpy<1\n"})
    wheel(tmp_path / "index/numpy", "numpy", "0.0.1", {"numpy/__init__.py": ""})
    shop.release("1.0", "first")
    shop.release_as_source()
    flags = ("--dependency-layer", "--env", "COMPILER=cc")
    built, used, fresh = (shop.run(pack, *flags, *more)[0] for more in ((), (), ("--fresh",)))
    uncompiled = shop.run(pack, "--dependency-layer")[0]
    shop.release("2.0", "second")
    newer = shop.run(pack, *flags)[0]
    layers = [run.results["provenance"]["dependency_layer"] for run in (built, used, fresh, newer)]
    left = docker("images", "comfy-test/dependencies", "--format={{.Repository}}:{{.Tag}}").split()
    docker("rmi", layers[3])

    assert [run.results["provenance"]["install_mode"] for run in (built, used, fresh)] == ["layer", "layer", "fresh"]
    assert ("Building the" in built.terminal, "Building the" in used.terminal) == (True, False)
    assert (layers[0] == layers[1] != layers[3], layers[2], layers[0] in left) == (True, None, False)
    assert [said(run) for run in (used, fresh, newer)] == ["first", "first", "second"]
    used.finding("numpy-downgraded", "warning")
    assert used.results["findings"] == fresh.results["findings"]
    assert used.results["provenance"]["package_changes"] == fresh.results["provenance"]["package_changes"]
    locks = [json.loads((run.folder / "lock.json").read_text()) for run in (used, fresh)]
    assert [locks[0][key] == locks[1][key] for key in ("images", "image_packages", "packages")] == [True] * 3
    uncompiled.finding("requirements-failed", "error")
