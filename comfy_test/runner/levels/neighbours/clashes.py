"""Finds what two packs both claim: node ids, routes, module names, patches, extension names and package versions."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from comfy_test.analysis.requirements import all_requirements
from comfy_test.model.finding import batches, listed
from comfy_test.runner.levels.install.damage import Changes, changes_between, describe, is_downgrade
from comfy_test.runner.levels.neighbours.alone import PackBaseline
from comfy_test.runner.process.windows_paths import local
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Effect, Evidence

_TWICE = re.compile(r"Extension named '(.+?)' already registered")


def node_ids(session: Session, ours: PackBaseline, theirs: PackBaseline) -> Iterator[Evidence]:
    """Yield an error for the node ids that both packs register."""
    for nodes in batches((n for n in ours.loaded.nodes if n in theirs.loaded.nodes), session.job.config.ignore):
        message = f"Both {ours.pack.name} and {theirs.pack.name} register {listed(nodes)}. "
        message += "Whichever loads last wins, and the user gets no warning."
        hint = "Give each node an id of its own, such as one with the pack's name in it."
        yield Evidence(
            "duplicate-node-id", message, hint, node=nodes[0], **session.location(ours.loaded.nodes[nodes[0]])
        )


def routes(session: Session, ours: PackBaseline, theirs: PackBaseline) -> Iterator[Evidence]:
    """Yield an error if both packs serve the same HTTP route."""
    keys = {route.key for route in theirs.routes}
    both = [route for route in ours.routes if route.key in keys and route.method != "HEAD"]
    # ComfyUI adds each route again under /api.
    if both := [route for route in both if (route.method, route.path[4:]) not in {(r.method, r.path) for r in both}]:
        named = listed(f"{route.method} {route.path}" for route in both)
        message = f"Both {ours.pack.name} and {theirs.pack.name} serve {named}. Only one of them can answer."
        yield Evidence("route-collision", message, "Start each path with the pack's name.", **session.location(both[0]))


def modules(session: Session, ours: PackBaseline, theirs: PackBaseline) -> Iterator[Evidence]:
    """Yield an error if the packs import different modules of their own under the same top-level name."""
    own, other = ours.loaded.top_modules, theirs.loaded.top_modules
    if both := sorted(name for name in own.keys() & other.keys() if _content(own[name]) != _content(other[name])):
        message = f"Both {ours.pack.name} and {theirs.pack.name} import a module of their own as {listed(both)}. "
        message += "The one that loads second gets the other's."
        hint = "Leave sys.path alone and import your own modules relatively: `from . import name`."
        yield Evidence("sys-path-shadowing", message, hint, file=session.in_pack(own[both[0]]), effect="broke")


def patched_by_both(ours: PackBaseline, theirs: PackBaseline) -> list[str]:
    """Return the dotted names of ComfyUI's functions and classes that both packs replace."""
    return sorted({patch.target for patch in ours.loaded.patches} & {patch.target for patch in theirs.loaded.patches})


def patches(
    session: Session, first: PackBaseline, second: PackBaseline, behind: Mapping[str, Sequence[str]]
) -> Iterator[Evidence]:
    """Yield a warning if the pack that loads second discards the first pack's patch.

    For each function that both packs patch, `behind` has the files that a call reaches with the packs loaded in that
    order.
    """
    folder = session.job.places.custom_nodes / first.pack.folder
    if undone := [name for name, files in behind.items() if all(folder not in Path(local(f)).parents for f in files)]:
        message = f"Both {first.pack.name} and {second.pack.name} replace ComfyUI's {listed(undone)}. "
        message += f"When {second.pack.name} loads last, it undoes the other's patch."
        hint = "Use a hook if there is one. Otherwise keep the function that you replace, and pass calls on to it."
        yield Evidence("core-monkey-patch", message, hint)


def extension_names(ours: PackBaseline, theirs: PackBaseline, console: Sequence[str]) -> Iterator[Evidence]:
    """Yield an error if the browser's console shows that both packs register the same extension name."""
    names = dict.fromkeys(name for line in console for name in _TWICE.findall(line))
    if both := [name for name in names if _script_with(name, ours) and _script_with(name, theirs)]:
        message = f"Both {ours.pack.name} and {theirs.pack.name} name a frontend extension {listed(both)}. "
        message += "The frontend refuses the second, so that script does nothing."
        hint = "Start each extension's name with the pack's."
        yield Evidence("duplicate-extension-name", message, hint, file=_script_with(both[0], ours))


def requirements(
    earlier: PackBaseline, later: PackBaseline, before: Mapping[str, str], now: Mapping[str, str]
) -> Evidence | None:
    """Return a finding if installing `later` changed the packages that `earlier` was installed with.

    The caller adds any harm that the change did.
    """
    changed = _replaced(before, now)
    if not changed:
        return None
    lines = [line for line in all_requirements(earlier.source) if line.name in changed and line.requirement]
    unmet = [
        line
        for line in lines
        if line.requirement
        and (line.requirement.marker is None or line.requirement.marker.evaluate())
        and not line.requirement.specifier.contains(now.get(line.name or "", "0"), prereleases=True)
    ]
    message = f"Installing {later.pack.name} after {earlier.pack.name} changes {describe(changed)}"
    message += f", against {earlier.pack.name}'s {listed(f'`{line.text}`' for line in unmet)}." if unmet else "."
    raises_numpy = "numpy" in changed and not is_downgrade(*changed["numpy"])
    hint = "Loosen the requirement if you can: all packs share one environment, and the last install wins."
    effect: Effect | None = None if unmet else "harmless"
    return Evidence("numpy-upgraded" if raises_numpy else "requirements-conflict", message, hint, effect=effect)


def held_back(earlier: PackBaseline, later: PackBaseline, now: Mapping[str, str]) -> Evidence | None:
    """Return a note if `later` has other versions of packages after `earlier` than it gets alone."""
    if not (other := _replaced(later.packages, now)):
        return None
    message = (
        f"{later.pack.name} gets different package versions when it is installed after {earlier.pack.name}: "
        f"{describe(other)}."
    )
    return Evidence(
        "requirements-conflict", message, "State the needed versions in requirements.txt.", effect="harmless"
    )


def _replaced(before: Mapping[str, str], now: Mapping[str, str]) -> Changes:
    """Return the changes to the packages that were installed before."""
    return {name: change for name, change in changes_between(before, now).items() if change[0]}


def _content(file: str) -> bytes:
    """Return the code of a module or of a whole package, so that two copies of one library compare as equal."""
    path = Path(file)
    files = sorted(path.parent.rglob("*.py")) if path.name == "__init__.py" else [path]
    return b"\0".join(each.read_bytes() for each in files if each.is_file())


def _script_with(name: str, baseline: PackBaseline) -> str | None:
    scripts = (path for path in baseline.source.files if path.endswith(".js"))
    return next((path for path in scripts if name in baseline.source.text(path)), None)
