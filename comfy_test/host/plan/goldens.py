"""Which workflows have their outputs compared, and how closely."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.pack.checkout import Checkout
from comfy_test.model.config import GoldensConfig
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.golden import GOLDENS, MANIFEST


def check_names(config: GoldensConfig, workflows: Collection[str]) -> None:
    for name in config.workflows:
        if name not in workflows:
            raise ConfigError(f"Under [test.goldens.workflows]: {unknown_name('workflow', name, workflows)}")


def tolerances_of(config: GoldensConfig, workflows: Iterable[str]) -> dict[str, float]:
    """Without the workflows that are switched off."""
    tables = {name: config.of(name) for name in workflows}
    return {
        name: config.tolerance if table.tolerance is None else table.tolerance
        for name, table in tables.items()
        if table.enabled
    }


def hidden_goldens(pack: Checkout) -> Iterator[Finding]:
    """Goldens that never reach the lane would look like none at all, and the run would pass unchecked."""
    there = (file.relative_to(pack.root).as_posix() for file in pack.root.glob(f"{GOLDENS}/*/*/{MANIFEST}"))
    if hidden := sorted(set(there) - set(pack.source.files)):
        yield left_behind([path.rpartition("/")[0] for path in hidden])


def left_behind(paths: list[str]) -> Finding:
    message = f"No run can compare with {listed(paths, 3)}: .gitignore hides it, or it lies behind a link."
    hint = f"Add `!{GOLDENS}/**` to .gitignore, and drop any line that hides a folder above it."
    return finding("warning", "golden-hidden", message, hint, file=paths[0])
