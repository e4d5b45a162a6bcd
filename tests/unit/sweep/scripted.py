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

    def run(self, trial):
        self.ran.append(trial.pack.name)
        if trial.world.request.sources.comfyui_repo:
            self.commits.append(trial.world.wanted(trial.plan.wanted, trial.journal).comfyui.commit)
        outcome = (trial.pack.root / "outcome").read_text()
        if trial.pack.name in self.outage:
            raise BrokenError(f"The node {len(self.ran)} was lost.")
        if outcome == "interrupt":
            raise KeyboardInterrupt
        for level in trial.plan.job.levels:
            trial.journal.emit(ev.LevelStarted(level=level))
            if outcome and level == "syntax":
                trial.report(finding("error", "import-failed", f"{trial.pack.name} can't be imported: {outcome}", ""))
            if level == "registration" and (nodes := trial.pack.root / "nodes").exists():
                trial.journal.emit(
                    ev.ServerSeen(comfyui_version="1", frontend_version="1", nodes=nodes.read_text().split())
                )
            trial.journal.emit(ev.LevelEnded(level=level))

    def check(self, *_):
        pass

    take_up = clear = close = check


def packs_in(folder, outcomes):
    return [write(folder / name, {"__init__.py": "", "outcome": outcome}) for name, outcome in outcomes.items()]
