"""Generated git histories, and lanes that are only their events."""

import random
import subprocess
from pathlib import Path

from comfy_test.host.features.bisect.history import read_history
from comfy_test.host.features.bisect.trials import CommitRun
from comfy_test.host.io.git import Git
from comfy_test.host.output.recording import LaneRun
from comfy_test.host.output.results import results_of
from comfy_test.host.settings.sources import Sources
from comfy_test.model import event as ev
from comfy_test.model.finding import Finding
from comfy_test.model.levels import DEFAULT_LEVELS, LEVELS, provider_of
from tests.unit.host.samples import git, run_started

FIRST_DAY = 1_700_000_000  # 2023-11-14
DAY = 86_400


def line(length):
    """Each commit's parents. A commit's number is its subject, and its tag is `c` and that."""
    return [[], *([number] for number in range(length))]


def tangle(seed, size=40):
    """Branches that fork and merge at random, and are all merged in the end."""
    chance, parents, tips = random.Random(seed), [[]], {0}
    while len(parents) < size or len(tips) > 1:
        own = {chance.choice(sorted(tips))}
        if len(parents) >= size or chance.random() < 0.25:
            own |= {chance.choice(sorted(tips))}
        elif chance.random() < 0.3:
            own = {chance.randrange(len(parents))}
        tips = tips - own | {len(parents)}
        parents.append(sorted(own))
    return parents


def descendants(parents, commit):
    """With the commit itself."""
    found = {commit}
    for number, own in enumerate(parents):
        if found.intersection(own):
            found.add(number)
    return found


def repository(folder, parents, requirements=lambda _: "torch\n"):
    """A commit a day."""
    stream = []
    for number, own in enumerate(parents):
        stream += [f"commit refs/tags/c{number}", f"mark :{number + 1}"]
        stream += [f"committer T <t@example.invalid> {FIRST_DAY + number * DAY} +0000", f"data <<.\n{number}\n."]
        stream += [f"{'merge' if place else 'from'} :{parent + 1}" for place, parent in enumerate(own)]
        text = requirements(number)
        stream.append("D requirements.txt" if text is None else f"M 644 inline requirements.txt\ndata <<.\n{text}.")
    stream += ["reset refs/heads/main", f"from :{len(parents)}", ""]
    folder.mkdir(exist_ok=True)
    git(folder, "init", "--quiet", "--initial-branch=main", "--template=")
    subprocess.run(["git", "fast-import", "--quiet"], cwd=folder, input="\n".join(stream).encode(), check=True)
    return folder


def history_of(repo, good="c0", bad="main"):
    sources = Sources(comfyui_repo=str(repo))
    return read_history(sources, good, bad, Git(sources), lambda _: None)


def numbers(commits):
    return [int(commit.subject) for commit in commits]


def error(level="registration", message="cannot import name 'gone'", code="core-import-moved", **more):
    return Finding(**{"severity": "error", **more}, code=code, level=level, message=message, hint="")


def lane(*findings, levels=None, broken=None, unusable=False, workflows=(), packages=None, strict=False):
    """A failed install or registration skips the levels that need it, as in a real lane."""
    levels, failed = levels or DEFAULT_LEVELS, set()
    events = [run_started(levels=levels, workflows=workflows, strict=strict)]
    events.append(ev.EnvironmentSeen(python_version="3.13.0", packages=packages or {}, hardware={}))
    for level in () if broken or unusable else levels:
        if failed & {provider_of(need) for need in LEVELS[level].needs}:
            events.append(ev.LevelEnded(level=level, outcome="skipped", reason="needs another"))
            continue
        own = [found for found in findings if found.level == level]
        events += [ev.LevelStarted(level=level), *(ev.Found(finding=found) for found in own)]
        for name in workflows if level == "execution" else ():
            status = "fail" if any(found.workflow == name for found in own) else "pass"
            events.append(ev.WorkflowEnded(workflow=name, status=status))
        events.append(ev.LevelEnded(level=level))
        failed |= {level} if any(found.severity == "error" for found in own) else set()
    reason = "ComfyUI doesn't boot" if unusable else broken
    events.append(ev.RunEnded(outcome="broken" if reason else "complete", reason=reason))
    results = results_of(ev.Entry(n=n, t=0, event=event) for n, event in enumerate(events))
    return CommitRun(LaneRun(Path("lane"), results), unusable)
