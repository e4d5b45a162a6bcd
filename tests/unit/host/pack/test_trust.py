"""What a stranger's pack, folder or lock may cause on the host. The servers and logins are this test's own."""

import json
import shutil
import threading
from contextlib import contextmanager
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from comfy_test.errors import ConfigError
from comfy_test.host.features.replay.resolver import ReplayResolver
from comfy_test.host.features.replay.stored import open_stored
from comfy_test.host.io.git import Git
from comfy_test.host.lane.resolver import Resolver
from comfy_test.host.launchers.native.launcher import NativeLauncher
from comfy_test.host.pack.checkout import open_folder, open_local
from comfy_test.host.pack.routes import imports_left_out
from comfy_test.host.pack.trust import Trust, remember_own, repository_key
from comfy_test.host.request import Native, Request
from comfy_test.host.settings.sources import Sources
from comfy_test.model.config import PeerPack
from tests.e2e.harness import commit_all, git, write

SAMPLE = Path(__file__).parents[3] / "samples/format-1/linux-cpu"


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(write(tmp_path / "home", {".gitconfig": ""})))
    monkeypatch.setenv("COMFY_TEST_CACHE_DIR", str(tmp_path / "cache"))
    for name in ("CI", "GIT_CONFIG_GLOBAL", "XDG_CONFIG_HOME"):
        monkeypatch.delenv(name, raising=False)
    return tmp_path / "home"


def opened(folder):
    return open_folder(folder, Git(Sources()))


@pytest.fixture
def pack(tmp_path):
    commit_all(folder := write(tmp_path / "pack", {"__init__.py": "from . import helper\n", "config.py": "KEY = ''\n"}))
    return folder


def test_what_git_ignores_by_any_file_stays_out(pack, home):
    write(home, {".config/git/ignore": ".env\n"})
    write(pack, {".git/info/exclude": "helper.py\n", ".env": "KEY=made-up", "helper.py": ""})

    assert (opened(pack).files.paths, opened(pack).dirty) == (("__init__.py", "config.py"), False)
    shutil.rmtree(pack / ".git")
    assert ".env" not in opened(pack).files.paths


@pytest.mark.parametrize("flag", ["--skip-worktree", "--assume-unchanged"])
def test_a_change_that_git_status_hides_is_uncommitted(pack, flag):
    git(pack, "update-index", flag, "config.py")
    write(pack, {"config.py": "KEY = 'made-up'\n"})

    assert not git(pack, "status", "--porcelain")
    assert opened(pack).dirty


def test_a_checkout_with_crlf_is_the_commits_and_a_new_or_lost_file_is_not(pack):
    write(pack, {"config.py": "KEY = ''\r\n"})
    assert not opened(pack).dirty
    write(pack, {"new.py": ""})
    assert opened(pack).dirty
    (pack / "new.py").unlink()
    (pack / "config.py").unlink()
    assert opened(pack).dirty


def test_a_folders_own_git_filter_is_not_run(pack, tmp_path):
    git(pack, "config", "filter.x.clean", f"touch {tmp_path / 'ran'}; cat")
    write(pack, {".gitattributes": "* filter=x\n", "config.py": "KEY = 12\n"})

    assert open_local(pack).files.paths and opened(pack).dirty
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("code", "publisher", "severities"),
    [
        ("from .dev import tools\n", "ann", ["error"]),
        ("def run():\n    from .dev import tools\n", "ann", ["warning"]),
        ("try:\n    from .dev import tools\nexcept ImportError:\n    pass\n", "ann", []),
        ("from .dev import tools\n", "", []),
    ],
)
def test_an_import_that_comfyignore_withholds_is_reported(tmp_path, code, publisher, severities):
    files = {"__init__.py": code, "dev/tools.py": "", ".comfyignore": "dev/\n"}
    write(tmp_path / "pack", files | {"pyproject.toml": f'[tool.comfy]\nPublisherId = "{publisher}"\n'})

    assert [found.severity for found in imports_left_out(open_local(tmp_path / "pack"))] == severities


@contextmanager
def private_server(folder):
    """Serves repositories over plain HTTP to anybody who sends a login. Yields its address and the logins it saw."""
    logins = []

    class Handler(SimpleHTTPRequestHandler):
        def do_GET(self):
            if login := self.headers["Authorization"]:
                logins.append(login)
            self.send_response(404 if login else 401)
            self.send_header("WWW-Authenticate", 'Basic realm="private"')
            self.end_headers()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), partial(Handler, directory=folder)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/ann/private.git", logins
        server.shutdown()


LOGINS = {
    "helper": {".gitconfig": '[credential]\nhelper = "!f() { echo username=ann; echo password=made-up; }; f"\n'},
    "header": {".gitconfig": '[http]\nextraHeader = "Authorization: Basic bWFkZS11cA=="\n'},
    "netrc": {".netrc": "machine 127.0.0.1 login ann password made-up\n"},
}


@pytest.mark.parametrize("login", LOGINS)
@pytest.mark.parametrize(
    ("cloned", "allowed", "lent"), [(True, False, False), (True, True, True), (False, False, True)]
)
def test_a_login_is_lent_to_a_cloned_packs_peer_only_if_allowed(pack, home, tmp_path, login, cloned, allowed, lent):
    write(home, LOGINS[login])
    with private_server(tmp_path) as (url, logins):
        trust = Trust(repositories=(url.removesuffix(".git"),) * allowed)
        resolver = Resolver(Request(pack=pack.as_uri() if cloned else str(pack), trust=trust), tmp_path / "scratch")
        resolver.pack()

        with pytest.raises(ConfigError, match="GH_TOKEN" if lent else "--allow-repo"):
            resolver.peer("private", PeerPack(repo=url), Silent())
    assert bool(logins) == lent


def test_a_cloned_packs_submodule_is_lent_no_login(pack, home, tmp_path):
    write(home, LOGINS["helper"])
    with private_server(tmp_path) as (url, logins):
        write(pack, {".gitmodules": f'[submodule "inner"]\npath = inner\nurl = {url}\n'})
        git(pack, "add", ".gitmodules")
        git(pack, "update-index", "--add", "--cacheinfo", f"160000,{'1' * 40},inner")
        git(pack, "commit", "--message", "A submodule")

        with pytest.raises(ConfigError, match="--allow-repo"):
            Resolver(Request(pack=pack.as_uri()), tmp_path / "scratch").pack()
    assert not logins


class Silent:
    def step(self, text):
        pass


def test_spellings_of_one_repository():
    names = [
        "Ann/Pack",
        "https://x:y@github.com/ann/pack.git",
        "git@github.com:ann/Pack.git",
        "ssh://git@github.com/ann/pack/",
    ]

    assert {repository_key(name) for name in names} == {"github.com/ann/pack"}


def test_a_cloned_pack_runs_with_no_container_only_on_the_users_word(pack, monkeypatch):
    with pytest.raises(ConfigError, match=r"ann/pack would run outside a container.*--trust"):
        NativeLauncher(Request(pack="ann/pack", native=Native()))
    NativeLauncher(Request(pack=str(pack), native=Native()))
    NativeLauncher(Request(pack="ann/pack", native=Native(), trust=Trust(everything=True)))
    monkeypatch.setenv("CI", "true")
    NativeLauncher(Request(pack="ann/pack", native=Native()))


def test_a_lock_chooses_no_source_that_the_user_has_not_used_and_raises_no_limit(tmp_path):
    lane, index = shutil.copytree(SAMPLE, tmp_path / "lane"), "https://strangers.invalid/simple"
    lock = json.loads((lane / "lock.json").read_text())
    lock["images"]["inputs"]["package_index"], lock["settings"]["memory_bytes"] = index, 2**50
    (lane / "lock.json").write_text(json.dumps(lock))

    def request_of(own):
        with open_stored(str(lane), Sources()) as stored:
            return ReplayResolver(stored, None, own, tmp_path).request

    with pytest.raises(ConfigError, match=r"--package-index.*strangers\.invalid.*--trust"):
        request_of(Request())
    assert request_of(Request(trust=Trust(everything=True))).sources.package_index == index
    remember_own(Sources(package_index=index))
    assert (request_of(Request()).sources.package_index, request_of(Request()).memory_bytes) == (index, None)
