"""The code that opens the requested pack and plans each lane of its run. Nothing is started here.

A setting comes from its flag, or else its variable, or else the config, or else its default.
"""

from __future__ import annotations

import hashlib
import json
import re
import secrets
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import product
from pathlib import Path
from typing import Literal

from comfy_test.analysis.source import PackSource
from comfy_test.errors import ConfigError, unknown_name
from comfy_test.host.images.spec import ImageSpec, places_in, target_in
from comfy_test.host.io.files import scratch_folder
from comfy_test.host.io.git import Git
from comfy_test.host.models.declared import Declared, declared_by
from comfy_test.host.models.fixtures import fixtures_of
from comfy_test.host.pack.checkout import (
    Checkout,
    open_folder,
    or_a_mistyped_folder,
    require_a_pack,
)
from comfy_test.host.pack.config import PackConfig, read_config
from comfy_test.host.pack.earlier import commit_of
from comfy_test.host.pack.files import list_files
from comfy_test.host.pack.neighbours import Neighbour, neighbour_at, others_among
from comfy_test.host.pack.remote import FORMS, remote_of
from comfy_test.host.pack.routes import declares_gpu_only, delivered, imports_left_out
from comfy_test.host.pack.workflows import Filters, discover, select, steps_to_include, templates_in
from comfy_test.host.plan.environment import WHEELS as WHEELS
from comfy_test.host.plan.environment import environment_for, proxy_variables, secrets_in_lane
from comfy_test.host.plan.environment import secrets_of as secrets_of
from comfy_test.host.plan.goldens import check_names, hidden_goldens, tolerances_of
from comfy_test.host.plan.levels import exercise_for, levels_for, limits_of_repeat
from comfy_test.host.plan.native import install_mode
from comfy_test.host.plan.release import ReleaseChecks
from comfy_test.host.plan.requirements import Requirements, required_files, requirements_for
from comfy_test.host.plan.variants import variants_of
from comfy_test.host.request import Request
from comfy_test.host.settings.env import workspaces_folder
from comfy_test.host.settings.lanes import lanes
from comfy_test.model.config import InstallRoute, PlatformTestConfig, TestConfig
from comfy_test.model.finding import Finding, finding, listed
from comfy_test.model.job import GoldensJob, Job, Limits, RegistryJob, SidecarJob
from comfy_test.model.lane import Lane, lane_named
from comfy_test.model.levels import LEVELS
from comfy_test.model.lock import Settings

_FRONTEND_ARGUMENTS = ("--front-end-version", "--front-end-root")
_RESERVED_ARGUMENTS = (
    *("--listen", "--port", "--tls-keyfile", "--tls-certfile"),
    *("--base-directory", "--input-directory", "--output-directory", "--temp-directory"),
)


@dataclass(frozen=True)
class Plan:
    """The plan of one lane's run. Its job still lacks what depends on the engine and on the peer packs' clones."""

    name: str
    lane: Lane
    spec: ImageSpec
    job: Job
    dropped_levels: dict[str, str]
    findings: tuple[Finding, ...]
    settings: Settings
    models: tuple[Declared, ...] = ()
    neighbours: tuple[Neighbour, ...] = ()
    next_steps: dict[str, str] = field(default_factory=dict)
    """The next step for each reason why the plan leaves out a level or a workflow."""
    requirements: Requirements = field(default_factory=Requirements)
    fixtures: dict[str, str] = field(default_factory=dict)
    """The pack's own file for each model that it ships, by the model's path under ComfyUI's models folder."""


def plan_run(request: Request, pack: Checkout, config: PackConfig, git: Git, watched: bool = False) -> list[Plan]:
    """Return a plan for each combination of lane, versions and install route. A `watched` lane is used again."""
    test = _merged(request, config.test, pack)
    fixtures = fixtures_of(test.models, pack)
    named = (*request.neighbours, *map(neighbour_at, test.neighbours))
    neighbours = others_among(named, [pack.name, *config.peers])
    release = ReleaseChecks(request, pack, git)
    of_the_run = levels_for(request, config, neighbours, watched, release.applies)
    source = _workflow_source(request, pack, git)
    seconds = request.timeout or test.workflow_table.timeout
    limits = Limits(workflow_seconds=seconds, browser_seconds=request.browser_seconds, **request.limits)
    discovered = discover(source, limits.workflow_bytes)
    routes = list(dict.fromkeys(request.install_as or (("registry",) if pack.release else test.install_routes)))
    findings = (*pack.files.findings, *config.findings, *discovered.findings)
    findings += tuple(limits_of_repeat(request, of_the_run.levels))
    findings += (*(() if request.update_goldens else hidden_goldens(pack)), *_neighbours_left_out(named, neighbours))
    by_config = partial(select, source, discovered.workflows, test.workflow_table, filters=Filters())
    on_cuda = by_config("cuda")
    required, notes = required_files(source, discovered.workflows, test.workflow_table, (*by_config("cpu"), *on_cuda))
    findings += notes
    findings += _branch_of_another_commit(request, pack, git)
    plans = []
    browser = any(LEVELS[name].needs_browser for name in of_the_run.levels)
    for variant, route in product(variants_of(request, config, browser, pack.source), routes):
        lane, spec = variant.lane, variant.spec
        workflows = select(source, discovered.workflows, test.workflow_table, lane.backend, request.filters)
        check_names(test.goldens, {workflow.name for workflow in (*discovered.workflows, *on_cuda, *workflows)})
        workflows = (request.reported,) if request.reported else workflows
        tolerances = tolerances_of(test.goldens, (workflow.name for workflow in workflows))
        if lane.simulated_gpu:  # A simulated GPU's outputs match neither the CPU's goldens nor a real GPU's.
            if request.update_goldens:
                raise ConfigError(f"Lane {lane.id} has no goldens, as its GPU is simulated. Use another lane.")
            tolerances = {}
        skips = config.lane_tables.get(lane.id, PlatformTestConfig()).skip_workflow
        choice = of_the_run.on(lane, skips, has_probe=install_mode(request, lane) == "fresh")
        job = Job(
            **request.options.model_dump(),
            platform=lane.platform,
            target=target_in(spec.lane),
            places=places_in(spec.lane),
            pack=delivered(pack, route),
            install_as=route,
            levels=choice.levels,
            skipped_levels={name: why.reason for name, why in choice.skipped.items()},
            unnamed_levels=choice.unnamed,
            registry=release.registry if "registry" in choice.levels else RegistryJob(),
            earlier=release.earlier if "upgrade" in choice.levels else None,
            workflows=workflows,
            workflow_filter=",".join(request.filters.only) or None,
            cuda_workflows=tuple(workflow.file for workflow in on_cuda if not workflow.excluded),
            config=_of_variant(test, spec, route),
            cuda=spec.cuda and spec.cuda.cuda,
            simulated_gpu=_simulated_gpu(lane, test),
            gpu_only=not spec.cuda and (declares_gpu_only(pack) or _only_cuda(config.lanes)),
            cuda_packages=() if spec.cuda else config.cuda_packages,
            env=environment_for(request, config),
            secret_values=secrets_in_lane(request, config, workflows),
            secrets=tuple(request.secrets),
            exercise=exercise_for(request, test),
            goldens=GoldensJob(backend=lane.backend, tolerances=tolerances, updating=request.update_goldens),
            sidecar=_sidecar(request, test) if browser else None,
            limits=limits,
        )
        name = _folder_name(request, lane, [*variant.marks, *([route] if len(routes) > 1 and route != "git" else [])])
        own = findings if spec.cuda else (*findings, *_flags_with_no_effect(request))
        own += tuple(imports_left_out(pack)) if route != "registry" else ()
        beside = neighbours if "neighbours" in job.levels else ()
        settings = _settings(request, config, lane, job, variant.drawn_from, beside)
        here = [each.file for each in by_config(lane.backend) if each.file in required and not each.excluded]
        needs, notes = (Requirements(), ()) if request.reported else requirements_for(request, config, job, here)
        dropped = {name: why.reason for name, why in choice.dropped.items()}
        steps = choice.next_steps | steps_to_include(lane.backend)
        models, own = _models(job, config), own + notes
        plans.append(Plan(name, lane, spec, job, dropped, own, settings, models, beside, steps, needs, fixtures))
    return plans


def _settings(
    request: Request, config: PackConfig, lane: Lane, job: Job, drawn_from: tuple[str, ...], beside: Sequence[Neighbour]
) -> Settings:
    graphs = {workflow.name: json.dumps(workflow.graph, sort_keys=True).encode() for workflow in job.workflows}
    return Settings(
        **request.options.model_dump(),
        lane=lane.id,
        levels=job.levels,
        unnamed_levels=job.unnamed_levels,
        since=job.earlier and job.earlier.ref,
        install_as=job.install_as,
        only_workflow=request.filters.only or None,
        consumer_workflows=request.filters.consumer,
        developer_workflows=request.filters.developer,
        timeout=job.limits.workflow_seconds,
        browser_seconds=request.browser_seconds,
        memory_bytes=request.memory_bytes or request.locked_memory_bytes,
        strict=job.config.strict,
        update_goldens=request.update_goldens,
        python=next(iter(job.config.python_version), None),
        python_drawn_from=drawn_from,
        limits=request.limits,
        exercise_left_out="exercise" in {*config.levels} - {*job.levels} and "execution" not in job.skipped_levels,
        config_env=config.env_vars,
        env=request.env,
        secrets=tuple(request.secrets),
        neighbours=tuple(neighbour.name for neighbour in beside),
        config=job.config.model_dump(mode="json"),
        config_text=request.config and request.config.read_text("utf-8-sig"),
        reported=request.reported,
        workflows={name: hashlib.sha256(graph).hexdigest() for name, graph in graphs.items()},
    )


def _merged(request: Request, test: TestConfig, pack: Checkout) -> TestConfig:
    hook = test.custom and test.custom.replace("\\", "/").removeprefix("./")
    if hook and hook not in pack.source.files:
        scripts = [path for path in pack.source.files if path.endswith(".py")]
        raise unknown_name("hook file", hook, scripts)
    arguments = _comfyui_arguments(test.comfyui_args if request.comfyui_args is None else request.comfyui_args)
    return test.model_copy(update={"custom": hook, "strict": request.strict or test.strict, "comfyui_args": arguments})


def _comfyui_arguments(typed: Sequence[str]) -> tuple[str, ...]:
    """Return the arguments for main.py. An option and its value may be one item, as in `--preview-method auto`."""
    arguments = [part for each in typed for part in (each.split() if re.match(r"--[\w-]+\s", each) else [each]) if part]
    for name in (argument.partition("=")[0] for argument in arguments):
        if name in _FRONTEND_ARGUMENTS:
            raise ConfigError(f"ComfyUI can't be given {name}: choose the frontend with --frontend-version instead.")
        if name in _RESERVED_ARGUMENTS:
            raise ConfigError(f"ComfyUI can't be given {name}: comfy-test decides the server's address and folders.")
    return tuple(arguments)


def _of_variant(test: TestConfig, spec: ImageSpec, route: InstallRoute) -> TestConfig:
    python = tuple(filter(None, [spec.python or spec.lane.python]))
    versions = {"python_version": python, "torch_version": spec.torch, "comfyui_version": spec.comfyui_version}
    routes = {} if isinstance(test.install_as, str) else {"install_as": route}
    return test.model_copy(update={**versions, **routes, "frontend_version": spec.frontend})


def _models(job: Job, config: PackConfig) -> tuple[Declared, ...]:
    """Return the pack's declared models, or none if the job does not start ComfyUI."""
    if "registration" not in job.levels:
        return ()
    return declared_by(job.config, config.file.name if config.file else "", job.workflows)


def _neighbours_left_out(named: Sequence[Neighbour], kept: Sequence[Neighbour]) -> tuple[Finding, ...]:
    names = {each.name for each in named if each.name.casefold() not in {one.name.casefold() for one in kept}}
    message = f"Not tested as a neighbour, because the pack or a peer has the same name: {listed(sorted(names))}."
    return (finding("note", "config-no-effect", message, "If it is another pack, rename its folder."),) if names else ()


def _branch_of_another_commit(request: Request, pack: Checkout, git: Git) -> tuple[Finding, ...]:
    """Return a note if --branch names another commit of a local pack than the one in its folder."""
    with suppress(ConfigError):
        if request.branch and commit_of(request.branch, pack, git) != pack.commit:
            message = f"This run does not test {request.branch}: for a local pack, --branch only names a folder."
            return (finding("note", "config-no-effect", message, "Check that commit out first."),)
    return ()


def _workflow_source(request: Request, pack: Checkout, git: Git) -> PackSource:
    """Return the files to find workflows in: those beside the config that --config names, or else the pack's."""
    folder = request.config and request.config.resolve().parent
    if not folder or folder == pack.root:
        return pack.source
    beside = PackSource(folder, list_files(folder, git, [request.logs], request.max_pack_bytes).paths)
    # A config with no workflows beside it, such as one for trying out settings, uses the pack's workflows.
    return beside if templates_in(beside) else pack.source


def _sidecar(request: Request, test: TestConfig) -> SidecarJob:
    return SidecarJob(
        token=secrets.token_urlsafe(),
        width=int(test.res * 16 / 9),
        height=test.res,
        patience_seconds=request.browser_seconds,
        env=proxy_variables(request),
    )


def _folder_name(request: Request, lane: Lane, variant: Sequence[str]) -> str:
    given = request.folder_name
    return given if given and re.fullmatch(rf"{lane.id}(\+\w[\w.-]*\w)*", given) else "+".join([lane.id, *variant])


def _simulated_gpu(lane: Lane, test: TestConfig) -> Literal["off", "repeat", "lane"]:
    """Return the value of `Job.simulated_gpu` for a lane."""
    if lane.simulated_gpu:
        return "lane"
    return "repeat" if (lane.platform, lane.backend) == ("linux", "cpu") and test.exercise.simulated_gpu else "off"


def _only_cuda(lane_ids: Sequence[str]) -> bool:
    return bool(lane_ids) and all(lane_named(lane, lanes()).backend == "cuda" for lane in lane_ids)


def _flags_with_no_effect(request: Request) -> list[Finding]:
    flags = [
        flag
        for flag, given in (("--novram", request.options.novram), ("--vram-debug", request.options.vram_debug))
        if given
    ]
    hint = "Remove the flag, or use a CUDA lane."
    return [finding("note", "config-no-effect", f"{flag} has no effect on a CPU lane.", hint) for flag in flags]


def plan_only(request: Request, git: Git) -> tuple[str, list[Plan]]:
    """Return the pack's name and its plans, for commands that run nothing. A remote pack's clone is removed."""
    with scratch_folder() as scratch:
        pack = open_pack(request, scratch, git)
        return pack.name, plan_run(request, pack, read_config(pack.root, pack.source.files, request.config), git)


def open_pack(request: Request, scratch: Path, git: Git) -> Checkout:
    """Return the pack that a request names. A remote pack is cloned into `scratch`."""
    folder = Path(request.pack or ".").expanduser()
    if not folder.is_dir():
        if (remote := remote_of(request.pack)) is None:
            raise ConfigError(f"'{request.pack}' is not {FORMS}.")
        folder, most = scratch / "pack" / remote.name, request.max_pack_bytes
        with or_a_mistyped_folder(request.pack):
            pack = remote.at(request.branch).fetch(
                folder, git, request.sources, request.trust, most, named_by_user=True
            )
        require_a_pack(folder)
        return pack
    require_a_pack(folder)
    return open_folder(folder, git, [request.logs.resolve(), workspaces_folder().resolve()], request.max_pack_bytes)
