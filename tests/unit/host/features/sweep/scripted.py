"""A launcher on which each lane ends as its pack's files say, so that a sweep of many lanes takes no time.

`outcome` is the error of the pack's import. `needs` names a file that ComfyUI must have. `uses` names a package, which
`index` supplies unless the job pins it, and which breaks the pack from version 2 on. `nodes` lists the pack's nodes.
"""

from comfy_test.errors import BrokenError
from comfy_test.host.launchers.base import TrialResult
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from comfy_test.model.lock import ImageInputs, LockedComfyUI, LockedImage, LockedImages
from tests.unit.host.samples import git, write

_IMAGE_PACKAGES = {"torch": "2.9.0"}


class ScriptedSite:
    def __init__(self):
        self.ran, self.commits, self.outage, self.index = [], [], set(), {}
        self.fails_once, self.trials, self.trial_fault, self.notes = set(), 0, None, ()

    def __call__(self, _):
        return self

    def try_out(self, attempt):
        self.trials += 1
        if fault := self.trial_fault and self.trial_fault(attempt.plan.spec):
            raise BrokenError(fault)
        return TrialResult(notes=self.notes)

    def run(self, attempt):
        pack, resolver = attempt.pack, attempt.resolver
        self.ran.append(pack.name)
        outcome = (pack.root / "outcome").read_text()
        if resolver.request.sources.comfyui_repo or getattr(resolver, "unavailable", None):
            outcome = self._place(attempt) or outcome
        if pack.name in self.outage:
            raise BrokenError(f"The node {len(self.ran)} was lost.")
        if outcome == "interrupt":
            raise KeyboardInterrupt
        if pack.name in self.fails_once:
            self.fails_once.remove(pack.name)
            outcome = "TimeoutError: by chance"
        for level in attempt.plan.job.levels:
            attempt.journal.emit(ev.LevelStarted(level=level))
            if outcome and level == "syntax":
                attempt.report(finding("error", "import-failed", f"{pack.name} can't be imported: {outcome}", ""))
            if level == "registration" and (nodes := _text(pack, "nodes")):
                attempt.journal.emit(ev.ServerSeen(comfyui_version="1", frontend_version="1", nodes=nodes.split()))
            attempt.journal.emit(ev.LevelEnded(level=level))

    def _place(self, attempt):
        """Emits the lane's image and packages. Returns the error that they cause, if any."""
        spec = attempt.resolver.spec(attempt.plan.spec, attempt.journal)
        self.commits.append(commit := spec.known.comfyui.commit if spec.known else spec.comfyui.commit)
        inputs = ImageInputs(architecture="amd64", python="3.13", torch=spec.torch_version, torch_build="cpu")
        images = LockedImages(lane=LockedImage(tag="lane", id=commit, recipe=""), inputs=inputs)
        comfyui = LockedComfyUI(source="ComfyUI", commit=commit)
        named = {"image": "lane", "image_id": commit, "comfyui_source": "ComfyUI", "comfyui_commit": commit}
        attempt.journal.emit(ev.ImagesChosen(**named, images=images, comfyui=comfyui))
        pins, package = attempt.resolver.job(attempt.plan.job).pins, _text(attempt.pack, "uses")
        brought = {package: pins[package].version if package in pins else self.index[package]} if package else {}
        for packages in (_IMAGE_PACKAGES, _IMAGE_PACKAGES | brought):
            attempt.journal.emit(ev.EnvironmentSeen(python_version="3.13.0", packages=packages, hardware={}))
        if brought.get(package, "1") >= "2":
            return f"ImportError: cannot import name 'old' from '{package}'"
        repository = attempt.resolver.request.sources.comfyui_repo.removeprefix("file://")
        if (needed := _text(attempt.pack, "needs")) and not git(repository, "ls-tree", commit, needed):
            return f"ModuleNotFoundError: No module named 'comfy.{needed}'"
        return None

    def check(self, *_):
        pass

    resume = clear = close = check


def _text(pack, name):
    return (pack.root / name).read_text() if (pack.root / name).exists() else ""


def packs_in(folder, outcomes):
    return [write(folder / name, {"__init__.py": "", "outcome": outcome}) for name, outcome in outcomes.items()]
