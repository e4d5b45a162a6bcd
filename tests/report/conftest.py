"""A real browser that objects to errors and outside requests, and lane folders built from events."""

import io
import re
import shutil
from contextlib import contextmanager
from functools import cache

import pytest
from PIL import Image, ImageDraw
from playwright.sync_api import sync_playwright

from comfy_test.host.output.derived import EVENTS, write_derived
from comfy_test.model import event as ev
from comfy_test.model.finding import Finding
from comfy_test.sidecar.recorder import FRAME_MS, Encoder

_OUTSIDE = re.compile(r"^(?!file:|data:|blob:|about:|http://(127\.0\.0\.1|localhost)[:/])")
_VIDEO_SECONDS = 6


# Not for the session: while Playwright's sync API is open, no other test can run an event loop.
@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        chromium = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        yield chromium
        chromium.close()


@pytest.fixture
def complaints():
    """The page's console errors and outside requests. A test that expects some checks them, and clears the list."""
    return []


@pytest.fixture
def page(browser, complaints):
    def refuse(route):
        complaints.append(f"outside request: {route.request.url}")
        route.abort()

    context = browser.new_context(viewport={"width": 1280, "height": 900})
    context.set_default_timeout(15_000)
    context.route(_OUTSIDE, refuse)
    context.on("console", lambda message: message.type == "error" and complaints.append(message.text))
    context.on("weberror", lambda thrown: complaints.append(str(thrown.error)))
    yield context.new_page()
    context.close()
    assert complaints == []


@pytest.fixture
def visit(page):
    """visit(folder, address="") opens the folder's index.html from disk."""
    return lambda folder, address="": page.goto(f"{(folder / 'index.html').as_uri()}{address}")


@pytest.fixture
def new_lane(tmp_path):
    """new_lane(folder=None, **fields of RunStarted) gives a LaneBuilder, to write a run event by event."""

    def begin(folder=None, **start):
        branch = tmp_path / "logs" / "Swatches-20260102-0304" / "main"
        return LaneBuilder(folder or branch / start.get("lane", "linux-cpu"), **start)

    return begin


@pytest.fixture
def build_lane(new_lane):
    """build_lane(verdict="passed", folder=None, **fields of RunStarted) gives the folder of a whole, typical run.

    In a failed run the last workflow fails. A broken one ends before the first level.
    """

    def build(verdict="passed", folder=None, **start):
        lane = new_lane(folder, **start)
        if verdict == "broken":
            return lane.finish("broken", "The Docker engine did not answer. Start it.")
        lane.install()
        with lane.level("execution"):
            for name in lane.start.workflows:
                fails = verdict == "failed" and name == lane.start.workflows[-1]
                lane.workflow(name, error="Swirl (node 2) raised ValueError: no angle" if fails else None)
        return lane.finish()

    return build


class LaneBuilder:
    def __init__(self, folder, **start):
        self.folder, self.t, self._events = folder, 0.0, []
        usual = {
            "run_id": "0123456789ab",
            "timestamp": "2026-01-02T03:04:05+00:00",
            "tool_version": "1.0.0",
            "pack": "ComfyUI-Swatches",
            "lane": "linux-cpu",
            "platform": "linux",
            "commit_hash": "c0ffee" + "0" * 34,
            "levels": ("install", "registration", "execution"),
            "workflows": ("gradient", "swirl"),
            "replay": ("comfy-test", "docker", "run", "my packs/ComfyUI-Swatches", "--lane", "linux-cpu"),
        }
        self.start = ev.RunStarted(**usual | start)
        self.emit(self.start)

    def emit(self, event, after=0.0):
        self.t = round(self.t + after, 3)
        self._events.append(ev.Entry(n=len(self._events), t=self.t, event=event).model_dump_json())

    def log(self, text, source="server", after=0.0):
        self.emit(ev.Log(text=text, source=source), after)

    def find(self, severity, code, message, hint="Mend it.", **where):
        self.emit(ev.Found(finding=Finding(severity=severity, code=code, message=message, hint=hint, **where)))

    def put(self, path, content):
        (self.folder / path).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / path).write_bytes(content)

    @contextmanager
    def level(self, name):
        self.emit(ev.LevelStarted(level=name), 0.1)
        yield
        self.emit(ev.LevelEnded(level=name), 0.1)

    def install(self, nodes=("Gradient", "Swirl", "Unused")):
        """The levels install and registration."""
        self.emit(ev.ImagesChosen(image="comfy-test-lane:1", image_id="sha256:" + "a" * 64, comfyui_source="a folder"))
        with self.level("install"):
            self.emit(ev.Step(text="install torch (baked into the image)", chapter=True))
            self.log("$ uv pip install torch", "build")
            self.emit(ev.Step(text="install the nodepack", chapter=True), 1)
            self.log("$ pip install -r requirements.txt", "install", 0.5)
            self.log("Successfully installed colorway-1.2", "install", 2)
            packages, changes = {"torch": "2.10.0", "colorway": "1.2"}, {"colorway": (None, "1.2")}
            hardware = {"os": "Linux", "cpu": "A CPU"}
            self.emit(
                ev.EnvironmentSeen(python_version="3.13.1", packages=packages, changes=changes, hardware=hardware)
            )
        with self.level("registration"):
            self.log("Starting server", after=3)
            self.emit(ev.ServerSeen(comfyui_version="0.9.0", frontend_version="1.30.0", nodes=nodes))

    def workflow(self, name, error=None, media=True, stand_ins=None):
        """Six seconds: Gradient runs from 1 s and Swirl from 3 s, and "<name> says <n>" is logged at n seconds."""
        self.emit(ev.WorkflowStarted(workflow=name), 0.1)
        nodes = {1: {"node_id": "1", "node": "Gradient"}, 3: {"node_id": "2", "node": "Swirl"}}
        for second in range(1, _VIDEO_SECONDS):
            self.log(f"{name} says {second}", after=1)
            self.emit(ev.Sampled(at=second, ram_gb=0.5 + second / 10, cpu_cores=second % 3, total_ram_gb=16))
            if second in nodes:
                self.emit(ev.NodeStarted(**nodes[second], at=second))
        self.log(f"[Console-warning] {name} in the browser", "browser")
        if media:
            self.emit(ev.Recorded(frames=(0, 5.8), seconds=_VIDEO_SECONDS), 1)
            self.put(f"videos/{name}/driver.mp4", _video())
            for path in (f"screenshots/{name}.png", f"screenshots/{name}_executed.png", f"outputs/{name}/out.png"):
                self.put(path, _picture(0, "PNG"))
            self.emit(ev.OutputKept(node_id="3", node="SaveImage", file=f"outputs/{name}/out.png"))
        if error:
            where = {"file": "swatches.py", "line": 41, "node": "Swirl", "detail": "Traceback:\n  ValueError: no angle"}
            self.find("error", "node-raised", error, level="execution", workflow=name, **where)
        status, ran = "fail" if error else "pass", ("Gradient", "Swirl")
        facts = {"seconds": _VIDEO_SECONDS, "error": error, "nodes_ran": ran, "stand_ins": stand_ins}
        self.emit(ev.WorkflowEnded(workflow=name, status=status, **facts))

    def finish(self, outcome="complete", reason=None):
        """Writes events.jsonl and all that follows from it. With no outcome, the run was killed."""
        if outcome:
            self.emit(ev.RunEnded(outcome=outcome, reason=reason), 0.1)
        self.put(EVENTS, "".join(f"{line}\n" for line in self._events).encode())
        write_derived(self.folder)
        return self.folder


@cache
def _picture(ms, kind):
    image, file = Image.new("RGB", (320, 180), "#202020"), io.BytesIO()
    ImageDraw.Draw(image).rectangle((0, 70, 20 + ms // 20, 110), "#3080e0")
    image.save(file, kind)
    return file.getvalue()


@cache
def _video():
    encoder = Encoder(_picture(0, "JPEG"))
    for ms in range(0, _VIDEO_SECONDS * 1000, FRAME_MS):
        encoder.add(_picture(ms, "JPEG"), ms)
    return encoder.finish()
