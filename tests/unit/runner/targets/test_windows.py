import io
import os

import pytest

from comfy_test.errors import BrokenError
from comfy_test.host.images.spec import places_in, target_in
from comfy_test.model.config import TestConfig as Config
from comfy_test.model.finding import finding
from comfy_test.model.job import Job, JobPack
from comfy_test.model.lane import LaneImage
from comfy_test.runner.diagnosis.exceptions import explained
from comfy_test.runner.diagnosis.windows import names_windows_refuses
from comfy_test.runner.observations import Frame, Raised
from comfy_test.runner.process.events import Events
from comfy_test.runner.process.windows_paths import in_wine, local
from comfy_test.runner.server.options import ServerOptions
from comfy_test.runner.session import Session
from comfy_test.runner.targets.wine import limitation_behind
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.verdict.policy import ruling_on

pytestmark = pytest.mark.skipif(os.name == "nt", reason="Wine is on Linux")
PACK = r"C:\ComfyUI\custom_nodes\pack"


def session_in(system="wine", platform="windows", portable=False):
    image, pack = LaneImage(torch_build="cpu", system=system, portable=portable), JobPack(name="pack", folder="pack")
    job = Job(
        platform=platform, target=target_in(image), places=places_in(image), pack=pack, levels=(), config=Config()
    )
    return Session(job, Events(io.StringIO(), 100))


@pytest.mark.parametrize("path", ["/home/comfy/ComfyUI/custom_nodes/a b/水.py", "/inbox/wheels"])
def test_a_path_comes_back_from_wine_as_it_went(path):
    assert in_wine(path)[1:3] == ":\\" and local(in_wine(path)) == path


def test_a_path_of_linux_keeps_its_backslash():
    assert local("/home/comfy/a\\b") == "/home/comfy/a\\b"


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("'charmap' codec can't decode byte 0x9d in position 20", "default-encoding"),
        ("No module named 'fcntl'", "posix-only"),
        ("module 'signal' has no attribute 'SIGALRM'", "posix-only"),
        ("cannot import name 'fork' from 'os' (C:\\python\\Lib\\os.py)", "posix-only"),
        ("module 'os' has no attribute 'pth'", "node-raised"),
        (f"[Errno 2] No such file or directory: {PACK + chr(92) + '__init__.py/a.json'!r}", "windows-path"),
        ("[Errno 2] No such file or directory: '/tmp/a'", "windows-path"),
        (r"[WinError 3] Path not found: 'C:\\ComfyUI\\custom_nodes\\ComfyUI-Pack\\a'", "folder-name-assumed"),
    ],
)
def test_an_exception_under_windows_gets_its_cause_and_the_packs_own_line(message, code):
    raised = Raised(type="Error", message=message, frames=[Frame(file=rf"{PACK}\sub\a.py", line=7, name="run")])

    found = explained(session_in(), raised, "It raises", ("node-raised", "Fix it."))

    assert (found.code, found.file, found.line) == (code, "sub/a.py", 7)
    assert "nodes\\\\pack" not in found.message and 'File "sub/a.py"' in found.detail


def test_names_that_windows_cannot_have():
    files = ["a/Aux.py", "auxiliary.py", "b:c.txt", "Util.py", "util.py", "README.md", "readme.md", "con-fig.json"]

    found = [(ruling_on(each), each.message.rpartition(": ")[2]) for each in names_windows_refuses(files)]

    assert [severity for severity, _ in found] == ["error", "warning", "error"]
    assert found[0][1] == "a/Aux.py, b:c.txt."


@pytest.mark.parametrize(
    ("code", "message", "said", "gap"),
    [
        ("native-crash", "killed", "wine: Call from 6F to unimplemented function ntdll.dll.X, aborting", "ntdll.dll.X"),
        ("import-failed", "DLL load failed", "err:module:import_dll Library dxcore.dll (which is needed by", "dxcore"),
        ("import-failed", "DLL load failed", "err:module:import_dll Library cudnn64_9.dll (which is needed by", None),
        ("node-raised", "ZeroDivisionError", "err:module:import_dll Library dxcore.dll (which is needed by", None),
        ("requirements-failed", "Cannot find command 'git'", "", "no git"),
        (
            "node-raised",
            "AttributeError: function 'NtVdmControl' not found",
            "ctypes.windll.ntdll.NtVdm",
            "NtVdmControl",
        ),
    ],
)
def test_only_what_windows_has_is_a_gap_of_wines(code, message, said, gap):
    told = limitation_behind(finding("error", code, message, "Fix it."), [said])

    assert gap in told if gap else told is None


def test_a_gap_is_no_finding_under_wine_and_is_one_elsewhere():
    found = Evidence("requirements-failed", "Cannot find command 'git'", "Fix it.")

    with pytest.raises(BrokenError, match="no git"):
        session_in().report(found)
    assert session_in("windows").report(found).severity == "error"


def test_how_the_server_is_started():
    assert "--cpu" in ServerOptions.for_job(session_in("linux", "linux").job).arguments
    assert "--cpu" not in ServerOptions.for_job(session_in("linux", "macos").job).arguments
    bundle = session_in(portable=True).target
    assert (bundle.inside(bundle.server_folder), bundle.server_command([])[0]) == (
        r"C:\ComfyUI_windows_portable",
        r"ComfyUI\main.py",
    )
