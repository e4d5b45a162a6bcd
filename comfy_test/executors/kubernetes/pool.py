"""The pool file, which says where on a cluster lanes run, and with which resources."""

from __future__ import annotations

import re
from typing import Annotated, Any, Literal

from kubernetes.utils.quantity import parse_quantity
from pydantic import AfterValidator, ConfigDict, Field, IPvAnyNetwork, StringConstraints

from comfy_test.model.base import Data


def _quantity(text: str) -> str:
    if not re.fullmatch(r"\d+(\.\d+)?(m|[kMGTP]|[KMGTP]i)?", text):
        raise ValueError("write it as Kubernetes does, such as 2, 500m or 8Gi")
    return text


def _not_ours(key: str) -> str:
    if key.startswith("comfy-test."):
        raise ValueError("comfy-test sets that one itself")
    return key


Name = Annotated[str, StringConstraints(pattern=r"^[a-z0-9]([a-z0-9.-]*[a-z0-9])?$", max_length=253)]
Amounts = dict[str, Annotated[str, AfterValidator(_quantity)]]
Marks = dict[Annotated[str, AfterValidator(_not_ours)], str]
Seconds = Annotated[int, Field(ge=1, le=30 * 24 * 3600)]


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
