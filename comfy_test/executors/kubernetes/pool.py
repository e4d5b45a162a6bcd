"""The pool file, which says where on a cluster lanes run, and with which resources."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from kubernetes.utils.quantity import parse_quantity
from pydantic import AfterValidator, ConfigDict, Field, IPvAnyNetwork, JsonValue, StringConstraints

from comfy_test.executors.kubernetes.patch import checked_patch
from comfy_test.model.base import Data
from comfy_test.model.secrets import credentials_in

GPU = "nvidia.com/gpu"


def checked_quantity(text: str) -> str:
    """Return an amount such as 8Gi, or raise ValueError if Kubernetes would not take it."""
    if not re.fullmatch(r"\d+(\.\d+)?(m|[kMGTP]|[KMGTP]i)?", text):
        raise ValueError("write it as Kubernetes does, such as 2, 500m or 8Gi")
    return text


def _not_ours(key: str) -> str:
    if key.startswith("comfy-test."):
        raise ValueError("comfy-test sets that one itself")
    return key


def _extended_resource(name: str) -> str:
    if not re.fullmatch(r"[a-z0-9.-]+/[\w.-]+", name, re.ASCII):
        raise ValueError("write it as `kubectl describe node` shows it, such as nvidia.com/mig-1g.10gb")
    return name


def _without_login(address: str) -> str:
    if credentials_in(address):
        raise ValueError("a pool file is shared and may hold no login, so set that source by its variable")
    return address


Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
Amounts = dict[str, Annotated[str, AfterValidator(checked_quantity)]]
Marks = dict[Annotated[str, AfterValidator(_not_ours)], str]
Seconds = Annotated[int, Field(ge=1, le=30 * 24 * 3600)]
Patch = Annotated[dict[str, JsonValue], AfterValidator(checked_patch)]
Address = Annotated[str, AfterValidator(_without_login)]


class Table(Data):
    """A table of the pool file. Unknown keys are errors."""

    model_config = ConfigDict(extra="forbid")


class Resources(Table):
    """The resource requests and limits of a container."""

    requests: Amounts = Field(default_factory=dict)
    limits: Amounts = Field(default_factory=dict)


class Toleration(Table):
    """A Kubernetes toleration, which lets a pod run on a tainted node."""

    key: str | None = None
    operator: Literal["Exists", "Equal"] | None = None
    value: str | None = None
    effect: Literal["NoSchedule", "PreferNoSchedule", "NoExecute"] | None = None
    toleration_seconds: int | None = Field(default=None, serialization_alias="tolerationSeconds")


class Volume(Table):
    """A PersistentVolumeClaim that holds models, and an optional folder inside it."""

    claim: Name
    sub_path: str | None = None


class Mirrors(Table):
    """The sources that a pool downloads from. Each has the meaning of the flag with the same name."""

    package_index: Address | None = None
    torch_index: Address | None = None
    debian_mirror: Address | None = None
    conda_channel: Address | None = None
    base_image: str | None = None
    comfyui_repo: Address | None = None
    comfy_registry: Address | None = None
    ca_bundle: str | None = None


class AllowedImages(Table):
    """The versions and packages that a pack's config may choose for its image, beyond those that the flags choose."""

    python: tuple[str, ...] = ()
    torch: tuple[str, ...] = ()
    comfyui: tuple[str, ...] = ()
    frontend: tuple[str, ...] = ()
    debian_packages: tuple[str, ...] = ()
    cuda_toolkit: bool = False


class Placement(Table):
    """The settings that decide which node a lane runs on, and with which resources."""

    node_selector: dict[str, str] = Field(default_factory=dict)
    tolerations: tuple[Toleration, ...] = ()
    runtime_class: Name | None = None
    priority_class: Name | None = None
    resources: Resources = Resources()
    labels: Marks = Field(default_factory=dict)
    annotations: Marks = Field(default_factory=dict)


class CudaPlacement(Placement):
    """The placement settings that apply only to CUDA lanes, with their number of GPUs."""

    gpus: Annotated[int, Field(ge=1)] = 1
    resource: Annotated[str, AfterValidator(_extended_resource)] = GPU
    pod: Patch = Field(default_factory=dict)


class Pool(Placement):
    """The whole content of a pool file."""

    schema_version: int = Field(default=1, alias="schema")
    namespace: Name | None = None
    registry: str | None = None
    pull_secret: Name | None = None
    architecture: Literal["amd64", "arm64"] = "amd64"
    sidecar_resources: Resources = Resources()
    models: Volume | None = None
    cuda: CudaPlacement = CudaPlacement()
    pod: Patch = Field(default_factory=dict)
    """Fields to merge into the spec of each lane's pod."""
    mirrors: Mirrors = Mirrors()
    images: AllowedImages | None = None
    """None allows whatever a pack's config asks for."""
    owner: str | None = None
    retries: Annotated[int, Field(ge=0, le=10)] = 1
    """The number of further Jobs for a lane that breaks. A preempted Job does not count."""
    allow_egress: tuple[IPvAnyNetwork, ...] = ()
    wait: Seconds = 3600
    """The seconds to wait for a Job to start."""
    hold: Seconds = 600
    """The seconds that a finished lane waits for the host to collect its results."""
    deadline: Seconds = 12 * 3600

    def placement(self, cuda: bool) -> Placement:
        """Return a lane's placement. For a CUDA lane, the `cuda` table extends or replaces the general settings."""
        if not cuda:
            return self
        own = {name: getattr(self.cuda, name) for name in Placement.model_fields}
        return Placement(**{name: _joined(getattr(self, name), value) for name, value in own.items()})


def amount_in(quantity: str) -> float:
    """Return the number that a Kubernetes quantity, such as 500m or 8Gi, stands for."""
    return float(parse_quantity(quantity))  # type: ignore[no-untyped-call]


def _joined(general: Any, own: Any) -> Any:
    if isinstance(own, Resources):
        return Resources(requests=general.requests | own.requests, limits=general.limits | own.limits)
    return general | own if isinstance(own, dict) else general + own if isinstance(own, tuple) else own or general
