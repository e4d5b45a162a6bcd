"""A sweep's folder after it is copied, published or superseded, and as an earlier release stored it."""

import json
import shutil
from pathlib import Path

import pytest
from filelock import FileLock

from tests.unit.host.features.sweep.scripted import packs_in
from tests.unit.host.samples import commit, git, write

SAMPLE = Path(__file__).parents[4] / "samples/sweeps/format-1"


@pytest.fixture
def regressed(sweep, tmp_path):
    sweep(*packs_in(tmp_path / "private", {"a": "", "b": ""}))
    packs = packs_in(tmp_path / "private", {"a": "KeyError: 'x'", "b": ""})
    return sweep(*packs, "--against", "previous", "--env", "WORD=sesame").folder


@pytest.fixture
def old_logs(tmp_path):
    """The sweep that commit 852e246 stored, dated before any clock of a test's."""
    [ledger] = shutil.copytree(SAMPLE, tmp_path / "logs").glob("sweep-*/sweep.jsonl")
    ledger.write_text(ledger.read_text().replace('"timestamp":"2026', '"timestamp":"2020'))
    return ledger.parent


def statuses(folder):
    rows = json.loads((folder / "summary.json").read_text())["sweep"]["rows"]
    return [cell["status"] for row in rows for cell in row["cells"].values()]


def blames(folder):
    return [each["blame"] for each in json.loads((folder / "regressions.json").read_text())["regressions"]]


def test_a_copy_of_the_folder_alone_has_its_runs_and_its_comparison(cli, regressed, tmp_path):
    copy = shutil.copytree(regressed, tmp_path / "else where" / "night")
    shutil.rmtree(tmp_path / "logs")

    assert cli("report", copy, "--no-open").code == 0
    assert (statuses(copy), blames(copy)) == (["failed", "passed"], ["pack"])
    assert "../" not in (copy / "index.html").read_text()


def test_the_public_copy_opens_and_has_no_source_variable_or_path(cli, regressed, tmp_path):
    done = cli("publish", regressed, "--to", tmp_path / "bucket")
    copy = Path(done.out.strip())

    assert (cli("publish", regressed, "--to", tmp_path / "bucket").code, cli("report", copy, "--no-open").code) == (
        0,
        0,
    )
    assert (statuses(copy), blames(copy)) == (["failed", "passed"], ["pack"])
    files = [file for file in copy.rglob("*") if file.is_file()]
    assert [file for file in files if ".source" in file.parts or b"sesame" in file.read_bytes()] == []
    assert [file for file in files if str(tmp_path).encode() in file.read_bytes()] == []


def test_a_public_copy_replaces_nothing_else(cli, regressed, tmp_path):
    own = write(tmp_path / "bucket" / regressed.name, {"notes.txt": "mine"})

    assert [cli("publish", regressed, "--to", into).code for into in (own.parent, regressed, regressed.parent)] == [
        2
    ] * 3
    assert ((own / "notes.txt").read_text(), statuses(regressed)) == ("mine", ["failed", "passed"])


def test_sweeps_are_published_to_gh_pages_with_their_page_across_nights(cli, regressed, tmp_path):
    git(tmp_path, "init", "--quiet", "--bare", "site.git")
    nights = sorted(tmp_path.glob("logs/sweep-*"))

    assert [cli("publish", night, "--repo", tmp_path / "site.git").code for night in nights] == [0, 0]
    files = git(tmp_path / "site.git", "ls-tree", "-r", "--name-only", "gh-pages").split()
    assert {"sweeps/sweeps.html", f"sweeps/{regressed.name}/regressions.md", ".nojekyll"} <= set(files)


def test_keep_removes_only_old_sweeps_of_these_packs_and_only_their_own_files(sweep, tmp_path):
    packs = packs_in(tmp_path, {"a": "", "b": ""})
    others = sweep(*packs_in(tmp_path, {"c": "", "d": ""})).folder
    single = Path(json.loads(sweep(packs[0]).out)[0]["dir"])
    baseline, annotated, busy = (sweep(*packs).folder for _ in range(3))
    write(annotated, {"notes.txt": "mine"})
    write(packs[0], {"outcome": "KeyError: 'x'"})
    compared, recent = sweep(*packs, "--against", "previous").folder, sweep(*packs).folder

    with FileLock(busy / ".lock"):
        done = sweep(*packs, "--keep", 2, "--against", baseline)

    kept = {file.parent for file in tmp_path.glob("logs/*/sweep.jsonl")}
    assert (kept, compared.exists(), single.is_dir()) == ({others, baseline, busy, recent, done.folder}, False, True)
    assert [path.name for path in annotated.iterdir()] == ["notes.txt"]


def test_a_night_on_which_nothing_ran_removes_nothing(sweep, launcher, tmp_path):
    good = sweep(*(packs := packs_in(tmp_path, {"a": "", "b": ""}))).folder
    launcher.outage = {"a", "b"}

    assert (sweep(*packs, "--keep", 1, "--against", "previous").code, statuses(good)) == (3, ["passed", "passed"])


def test_a_sweep_of_format_1_opens_and_is_published(cli, old_logs, tmp_path):
    assert cli("report", old_logs.parent, "--no-open").out == f"{old_logs / 'index.html'}\n"
    assert statuses(old_logs) == ["passed", "failed"]
    assert statuses(Path(cli("publish", old_logs, "--to", tmp_path / "bucket").out.strip())) == ["passed", "failed"]


def test_a_sweep_of_format_1_is_resumed_repeated_and_removed(sweep, launcher, old_logs, tmp_path, monkeypatch):
    monkeypatch.delenv("COMFY_TEST_TORCH_VERSION")  # The stored sweep named none.
    commit(tmp_path / "remotes/new", {"__init__.py": "", "outcome": ""})
    mirror = {
        "COUNT": "1",
        "KEY_0": f"url.{(tmp_path / 'remotes').as_uri()}/.insteadOf",
        "VALUE_0": "https://git.invalid/ann/",
    }
    for name, value in mirror.items():
        monkeypatch.setenv(f"GIT_CONFIG_{name}", value)
    packs = [f"https://git.invalid/ann/{name}" for name in ("sound", "faulty", "new")]

    assert (sweep(*packs, "--resume").folder, launcher.ran) == (old_logs, ["new"])
    repeated = sweep("--from", old_logs)
    assert (repeated.code, statuses(repeated.folder)) == (0, ["passed", "failed", "passed"])
    last = sweep("--from", repeated.folder, "--keep", 1).folder
    assert {path.name for path in old_logs.parent.iterdir()} == {repeated.folder.name, last.name, "sweeps.html"}
