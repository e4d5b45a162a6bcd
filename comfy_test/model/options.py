"""The options that bear on a verdict and that a replay repeats. Each is declared here alone."""

from __future__ import annotations

from typing import Annotated

from pydantic import Field

from comfy_test.model.base import Data

LARGEST_SEED = 2**32 - 1
"""NumPy takes no larger seed."""


class RunOptions(Data):
    """The options that go unchanged from the command line into the job, the lock, a replay and a resumed sweep.

    A lock may be a stranger's, so nothing here may name a mount, a secret or a limit of the host's.
    """

    seed: Annotated[int, Field(ge=0, le=LARGEST_SEED)] = 0
    repeat: Annotated[int, Field(ge=1)] = 1
    novram: bool = False
    vram_debug: bool = False
    offline: bool = False
    """The network is cut once the pack is installed, and stays cut."""

    @property
    def options(self) -> RunOptions:
        """The run options alone, without the fields of a subclass."""
        return RunOptions(**{name: getattr(self, name) for name in RunOptions.model_fields})
