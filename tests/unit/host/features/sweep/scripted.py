"""A site on which each lane ends as its pack's `outcome` file says."""

from comfy_test.errors import BrokenError
from comfy_test.model import event as ev
from comfy_test.model.finding import finding
from tests.unit.host.samples import write


class ScriptedSite:
    def __init__(self):
        self.ran, self.commits, self.outage = [], [], set()

    def __call__(self, _):
        return self

    def run(self, attempt):
        self.ran.append(attempt.pack.name)
        if attempt.resolver.request.sources.comfyui_repo:
            self.commits.append(attempt.resolver.spec(attempt.plan.spec, attempt.journal).comfyui.commit)
        outcome = (attempt.pack.root / "outcome").read_text()
        if attempt.pack.name in self.outage:
            raise BrokenError(f"The node {len(self.ran)} was lost.")
        if outcome == "interrupt":
            raise KeyboardInterrupt
        for level in attempt.plan.job.levels:
            attempt.journal.emit(ev.LevelStarted(level=level))
            if outcome and level == "syntax":
                attempt.report(
                    finding("error", "import-failed", f"{attempt.pack.name} can't be imported: {outcome}", "")
                )
            if level == "registration" and (nodes := attempt.pack.root / "nodes").exists():
                attempt.journal.emit(
                    ev.ServerSeen(comfyui_version="1", frontend_version="1", nodes=nodes.read_text().split())
                )
            attempt.journal.emit(ev.LevelEnded(level=level))

    def check(self, *_):
        pass

    resume = clear = close = check


def packs_in(folder, outcomes):
    return [write(folder / name, {"__init__.py": "", "outcome": outcome}) for name, outcome in outcomes.items()]
