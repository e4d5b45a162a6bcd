"""The options that affect a verdict and that a replay repeats. This is the only place that declares them."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from comfy_test.model.base import Data

LARGEST_SEED = 2**32 - 1
"""The largest seed that NumPy accepts."""


class RunOptions(Data):
    """The options that go unchanged from the command line into the job, the lock, a replay and a resumed sweep.

    A lock may come from someone else, so no field here may name a mount, a secret or a limit of the host.
    """

    seed: Annotated[int, Field(ge=0, le=LARGEST_SEED)] = 0
    repeat: Annotated[int, Field(ge=1)] = 1
    novram: bool = False
    vram_debug: bool = False
    offline: bool = False
    """Whether to cut the network after the pack is installed, for the rest of the run."""
    stand_ins: bool = True
    """Whether a workflow that needs an absent model or pack runs on stand-ins."""
    with_peers: bool = False
    """Whether the packs that the workflows name are installed as peers."""

    @property
    def options(self) -> RunOptions:
        """The run options alone, without the fields of a subclass."""
        return RunOptions(**{name: getattr(self, name) for name in RunOptions.model_fields})
