"""The packs that a pack's workflows name as the makers of their nodes, which --with-peers installs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass

from comfy_test.analysis.node_mappings.nodes import find_nodes
from comfy_test.analysis.program.pack import program_of
from comfy_test.comfyui.workflows import is_switched_off, nodes_of
from comfy_test.errors import BrokenError, ConfigError
from comfy_test.host.pack.checkout import Checkout, name_in
from comfy_test.host.pack.comfy_registry import repository_of
from comfy_test.host.pack.trust import public_url
from comfy_test.host.settings.sources import Sources
from comfy_test.model.config import PeerPack
from comfy_test.model.workflow import Workflow

MOST_PEERS = 30
_CORE = ("comfy-core", "comfyui")


class WorkflowPeer(PeerPack):
    """A peer that a workflow named. Anybody may have saved that file, so the user never counts as having chosen it."""


@dataclass(frozen=True)
class Maker:
    """The ids of a node's pack, as the frontend saves them in the node's `properties`. One may be empty."""

    registry_id: str
    repository: str
    """The pack's repository on GitHub, as `owner/repo`."""

    @property
    def name(self) -> str:
        """The id that messages show."""
        return (self.registry_id or self.repository)[:100]


def makers_in(workflows: Iterable[Workflow], pack: Checkout, installed: Collection[str]) -> list[Maker]:
    """Return the packs that the workflows' active nodes name, except ComfyUI and those that are `installed`."""
    known = {name.casefold() for name in (*_CORE, *installed)}
    # A pack's own node may carry an earlier id of the pack, or that of the pack that it was forked from.
    own_nodes = find_nodes(program_of(pack.source)).backends
    makers: dict[str, Maker] = {}
    for kind, node in (each for workflow in workflows if not workflow.excluded for each in nodes_of(workflow)):
        if isinstance(saved := node.get("properties"), dict) and not is_switched_off(node) and kind not in own_nodes:
            ids = [value.strip() if isinstance(value := saved.get(key), str) else "" for key in ("cnr_id", "aux_id")]
            if any(ids) and known.isdisjoint(each.rpartition("/")[2].casefold() for each in ids):
                makers.setdefault((maker := Maker(*ids)).name.casefold(), maker)
    return list(makers.values())


def peers_for(
    makers: list[Maker], sources: Sources, missing: Callable[[str, str], None]
) -> Iterator[tuple[str, WorkflowPeer]]:
    """Yield each maker's folder name and repository. `missing` gets the name of any other, with the reason."""
    outage: BrokenError | None = None
    for maker in makers[:MOST_PEERS]:
        repository = maker.repository and f"https://github.com/{maker.repository}"
        try:
            if maker.registry_id and not outage:  # Each further request could take its whole time limit.
                try:
                    repository = repository_of(maker.registry_id, sources) or repository
                except BrokenError as error:
                    outage = error
            if not repository:
                raise outage or ConfigError("The Comfy Registry has no repository for that id.")
            url = public_url(repository)
        except (BrokenError, ConfigError) as error:
            missing(maker.name, str(error))
        else:
            yield name_in(url), WorkflowPeer(repo=url)
    if rest := makers[MOST_PEERS:]:
        missing(rest[0].name, f"At most {MOST_PEERS} packs are installed, and the workflows name {len(makers)}.")
