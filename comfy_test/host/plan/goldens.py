"""The choice of the workflows whose outputs are compared with goldens, and of their tolerances."""

from __future__ import annotations

from collections.abc import Collection, Iterable, Iterator

from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.pack.checkout import Checkout
from comfy_test.model.config import GoldensConfig
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.golden import GOLDENS, MANIFEST


def check_names(config: GoldensConfig, workflows: Collection[str]) -> None:
    """Raise ConfigError if [test.goldens.workflows] names a workflow that does not exist."""
    for name in config.workflows:
        if name not in workflows:
            raise ConfigError(f"Under [test.goldens.workflows]: {unknown_name('workflow', name, workflows)}")


def tolerances_of(config: GoldensConfig, workflows: Iterable[str]) -> dict[str, float]:
    """Return the tolerance of each workflow whose goldens are not switched off."""
    tables = {name: config.of(name) for name in workflows}
    return {
        name: config.tolerance if table.tolerance is None else table.tolerance
        for name, table in tables.items()
        if table.enabled
    }


def hidden_goldens(pack: Checkout) -> Iterator[Finding]:
    """Yield a warning for goldens that never reach the lane, because the run would pass without checking them."""
    there = (file.relative_to(pack.root).as_posix() for file in pack.root.glob(f"{GOLDENS}/*/*/{MANIFEST}"))
    if hidden := sorted(set(there) - set(pack.source.files)):
        yield hidden_goldens_warning([path.rpartition("/")[0] for path in hidden])


def hidden_goldens_warning(paths: list[str]) -> Finding:
    """Return the warning for goldens that .gitignore or a link hides."""
    message = f"No run can compare with {listed(paths, 3)}: .gitignore hides it, or it lies behind a link."
    hint = f"Add `!{GOLDENS}/**` to .gitignore, and drop any line that hides a folder above it."
    return finding("warning", "golden-hidden", message, hint, file=paths[0])
