"""How ComfyUI is started, and how its page is opened. `Runtime` restarts either one when its options change."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from comfy_test.model.job import Job
from comfy_test.model.workflow import Json
from comfy_test.runner.plugins import plugin

SIMULATION = plugin("simulated_gpu")
_FIRST_PLUGIN = "COMFY_TEST_FIRST_PLUGIN"

# These settings turn off the tutorial, dialogs, the minimap and notices. A frontend ignores the settings that it
# doesn't have.
_QUIET = {
    "Comfy.TutorialCompleted": True,
    "Comfy.Locale": "en",
    "Comfy.Notification.ShowVersionUpdates": False,
    "Comfy.Window.UnloadConfirmation": False,
    "Comfy.Minimap.Visible": False,
    "Comfy.Graph.CanvasInfo": False,
    "Comfy.VersionCompatibility.DisableWarnings": True,
    "Comfy.OnboardingCoachmarks.Seen": ["appMode", "firstRun"],
    "Comfy.VueNodes.Enabled": False,
    "Comfy.Workflow.ShowMissingNodesWarning": False,
    "Comfy.Workflow.ShowMissingModelsWarning": False,
    "Comfy.Workflow.ShowMissingMediaWarning": False,
    "Comfy.ErrorSystem.ShowMissingNodes": False,
    "Comfy.ErrorSystem.ShowMissingModels": False,
    "Comfy.Toast.DisableReconnectingToast": True,
    "LiteGraph.Canvas.MinFontSizeForLOD": 0,
}


@dataclass(frozen=True)
class ServerOptions:
    """The options that may differ between two boots of ComfyUI in one lane."""

    arguments: tuple[str, ...] = ()
    variables: Mapping[str, str | None] = field(default_factory=dict)
    """Environment variables that override the job's own. None removes a variable."""
    plugins: Mapping[str, Path] = field(default_factory=dict)
    """Packs of comfy-test's own, each by the name that it gets in `custom_nodes` while this server runs."""

    @classmethod
    def for_job(cls, job: Job) -> ServerOptions:
        """Return the options that the job asks for: the user's arguments, and the lane's device."""
        device: tuple[str, ...] = ("--cpu",)
        # On a Mac, ComfyUI uses the Mac's own GPU, as it does for users.
        if job.cuda or job.platform.startswith("macos"):
            device = ("--novram",) if job.cuda and job.novram else ()
        return cls(arguments=(*job.config.comfyui_args, *device)).simulating(job.simulated_gpu == "lane")

    @property
    def simulates_gpu(self) -> bool:
        """Whether ComfyUI gets a simulated GPU."""
        return SIMULATION.keys() <= self.plugins.keys()

    def simulating(self, on: bool) -> ServerOptions:
        """Return these options with or without the simulated GPU, whose plugin must load before any pack."""
        [name] = SIMULATION
        if on:
            return self.extended({_FIRST_PLUGIN: name}, SIMULATION)
        variables = {key: value for key, value in self.variables.items() if key != _FIRST_PLUGIN}
        return replace(self, variables=variables, plugins={key: at for key, at in self.plugins.items() if key != name})

    def can_become(self, other: ServerOptions) -> bool:
        """Return whether `other` only adds variables and plugins, which a running server can be given."""
        return other == self.extended(other.variables, other.plugins) and None not in self.changes(other).values()

    def changes(self, other: ServerOptions) -> dict[str, str | None]:
        """Return the variables of `other` that these options don't have already."""
        return dict(other.variables.items() - self.variables.items())

    def extended(self, variables: Mapping[str, str | None], plugins: Mapping[str, Path] | None = None) -> ServerOptions:
        """Return these options with further variables and plugins."""
        return ServerOptions(self.arguments, {**self.variables, **variables}, {**self.plugins, **(plugins or {})})


@dataclass(frozen=True)
class PageOptions:
    """The options that may differ between two openings of the frontend in one lane."""

    settings: Json = field(default_factory=lambda: dict(_QUIET))
    preload: bool = True
    """Whether the browser starts to fetch the frontend while ComfyUI boots."""
    with_scripts: bool = True
    """Whether the page gets the pack's scripts. A control opens it without them."""
    under_prefix: bool = False
    """Whether the page is opened under a path prefix, as behind a reverse proxy. This needs the plugin `kit`."""
