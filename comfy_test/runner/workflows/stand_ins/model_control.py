"""The controls for a workflow that failed on stand-in models. They show whether a stand-in or a cap was the cause."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace

from comfy_test.comfyui.workflows import feeders_of, running_in
from comfy_test.errors import ServerError, TestTimeoutError, WorkflowError
from comfy_test.model.finding import listed
from comfy_test.model.workflow import Json, Workflow
from comfy_test.runner.diagnosis.failures import is_wrong_call
from comfy_test.runner.observations import NodeFailed, Raised, failure_in
from comfy_test.runner.verdict.evidence import Evidence
from comfy_test.runner.workflows.context import LevelContext
from comfy_test.runner.workflows.prepare import Prepared
from comfy_test.runner.workflows.stand_ins.choice import Choice
from comfy_test.runner.workflows.stand_ins.offer import Capped, Caps, Offer, offered
from comfy_test.runner.workflows.stand_ins.partial import preview_of
from comfy_test.runner.workflows.stand_ins.recipes import Model
from comfy_test.runner.workflows.submit import extra_data_of
from comfy_test.runner.workflows.validation import ADD_A_MODEL

_NAME_THE_FAMILY = "Name the model's family in `families` under [test.stand_ins]."
_MORE_STEPS = 30
_CONTRACT_CODES = ("return-mismatch", "wrong-shape", "wrong-dtype")
_NO_MEMBER_OF_A_CLASS = re.compile(r"(type object )?'(?!NoneType|Tensor)[A-Z]\w*' (object )?has no attribute")
_OF_A_CHECK = ("AssertionError", "UnboundLocalError", "MemoryError")
"""Exceptions that code raises alike for every width or size that it does not know."""


@dataclass(frozen=True)
class _Trial:
    """The result of one control."""

    has_passed: bool = False
    failure: NodeFailed | None = None
    """The exception, if the control neither passed nor ran out of time."""
    is_capped: bool = True


class ModelControls:
    """Runs a failed workflow again with one change at a time."""

    def __init__(self, context: LevelContext, workflow: Workflow, prepared: Prepared) -> None:
        self._context, self._prepared, self._extra = context, prepared, extra_data_of(workflow)
        self._session, self._choice = context.session, prepared.choices[0]

    def settle(self, stop: Evidence, failure: NodeFailed | None, capped: Capped) -> Evidence | Choice:
        """Return `stop` with the results of the controls, or else the stand-ins with which the workflow passes."""
        if stop.code in _CONTRACT_CODES or stop.code in ("workflow-invalid", "node-deadlocks"):
            return stop
        if failure is None:
            if stop.code in ("node-hangs", "socket-down", "out-of-memory"):
                return self._excused(stop, "it takes too much time or memory on stand-in models")
            return replace(stop, doubtful=True)
        is_a_wrong_call = is_wrong_call(failure.error)
        if stop.certain and not is_a_wrong_call:
            return stop
        trials = []
        for other in self._prepared.choices[1:]:
            trials.append(trial := self._try(other.offer, f"as {listed(m.family.label for m in other.models)}"))
            if trial.has_passed:
                return other
        if not all(_is_alike(each, failure) for each in trials):
            # The first family may be right, and fail only for a capped size.
            if capped.size and isinstance(larger := self._with_other_sizes(stop, failure, capped), Choice):
                return larger
            return replace(self._excused(stop, "it fails on each family that was guessed"), hint=_NAME_THE_FAMILY)
        if unable := next((model for model in self._choice.models if not self._runs_alone(model)), None):
            return self._excused(stop, f"this ComfyUI can't run the stand-in for {unable.family.label}")
        # No size or width changes the arguments of a call, the members of a class, or what is installed.
        is_of_any_size = is_a_wrong_call or lacks_a_member(failure.error)
        is_of_any_size |= failure.error.is_a("ImportError", "CalledProcessError")
        if not is_of_any_size and (result := self._with_other_sizes(stop, failure, capped)):
            return result
        if self._session.innermost(failure.error.frames):
            return stop
        return self._without_the_pack(stop, str(failure.node_id))

    def _with_other_sizes(self, stop: Evidence, failure: NodeFailed, capped: Capped) -> Evidence | Choice | None:
        """Try larger caps, and then wider models and more steps. Return None if the failure is the same in all."""
        caps, trials = self._choice.offer.caps, []
        too_slow = self._excused(stop, "a trial with larger pictures did not come to an end")
        if (kind := (failure.node, failure.error.message, failure.error.frames[-1:])) in self._session.slow_failures:
            return too_slow
        for larger in caps.larger() if caps and capped.size else ():
            trials.append(trial := self._try(self._choice.with_caps(larger).offer, "with larger pictures"))
            if trial.has_passed:
                return self._choice.with_caps(larger)
            if not (trial.failure and trial.is_capped):
                break
        if stop.refusal or failure.error.is_a(*_OF_A_CHECK):
            return self._excused(stop, f"{failure.node} refuses the stand-ins")
        if trials and not trials[-1].failure:
            self._session.slow_failures.add(kind)
            return too_slow
        # A message may name sizes, so it need not be the same once the workflow has its own sizes.
        last = trials[-1].failure if trials and not trials[-1].is_capped else None
        if not (last and _place(last) == _place(failure)) and not all(_is_alike(each, failure) for each in trials):
            return self._excused(stop, "its failure changes with the capped size")
        trial = self._try(self._choice.offer.wider(_MORE_STEPS), "with wider models and more steps")
        if trial.has_passed and caps and capped.steps:
            more = self._choice.with_caps(replace(caps, steps=_MORE_STEPS))
            if self._try(more.offer, "with more steps").has_passed:
                return more
        return None if _is_alike(trial, failure) else self._excused(stop, "its failure changes with the model's width")

    def _without_the_pack(self, stop: Evidence, node_id: str) -> Evidence:
        """Bypass the pack's nodes above a node that failed outside the pack's code, and blame them if that helps."""
        prompt, runtime = self._prepared.prompt, self._context.runtime
        feeders, own = feeders_of(prompt, node_id), runtime.nodes
        above = [key for key in prompt if key in feeders and prompt[key]["class_type"] in own]
        for key in above:
            name, rewired = prompt[key]["class_type"], _bypassed(prompt, key, runtime.definitions)
            branch = {each: rewired[each] for each in (node_id, *feeders_of(rewired, node_id)) if each in rewired}
            if not running_in(branch, runtime.definitions):
                branch["preview"] = preview_of(node_id)
            if key not in branch and self._try(self._choice.offer, f"without {name}", branch).has_passed:
                message = f"After {name} (node {key}), {stop.message}"
                hint = f"The workflow passes when {name} is bypassed, so look at what that node returns or patches."
                place = self._session.location(runtime.pack.nodes[name])
                cause = stop.cause or ("breaks a later node", name)
                found = replace(stop, message=message, hint=hint, node=name, cause=cause, **place)
                return replace(found, owner="pack", without_pack="changed")
        return self._excused(stop, "it fails on stand-in models outside the pack's code")

    def _runs_alone(self, model: Model) -> bool:
        """Return whether ComfyUI's own nodes can sample with the stand-in for a model's family."""
        plain = Model(model.family, model.variant if model.variant.encoders else model.family.variants[-1])
        offer = Offer({"checkpoints": {"comfy-test.safetensors": plain.checkpoint()}}, Caps())
        how, graph = f"{model.family.label} with core nodes alone", core_graph("comfy-test.safetensors")
        if self._try(offer, how, graph).has_passed:
            return True
        self._context.runtime.stop()  # The workflow may have left the pack's code in place of ComfyUI's own.
        return self._try(offer, how, graph).has_passed

    def _try(self, offer: Offer, how: str, prompt: Json | None = None) -> _Trial:
        runtime, server = self._context.runtime, self._context.runtime.server()
        self._session.events.step(f"Trying {how}" if prompt else f"Trying again {how}")
        try:
            server.clear_cache(mark := server.observations.mark())
            server.seed(self._session.job.seed)
            with offered(runtime, offer) as capped:
                seconds = self._session.job.config.stand_ins.seconds
                error = server.api.execute_workflow(prompt or self._prepared.prompt, seconds, extra=self._extra).error
        except WorkflowError:
            return _Trial()
        except (ServerError, TestTimeoutError):
            runtime.stop()
            return _Trial()
        server.take_logged()  # What the pack logs in a control says nothing about the workflow.
        return _Trial(
            not error, failure_in(server.observations.since(mark), error) if error else None, bool(capped.size)
        )

    def _excused(self, stop: Evidence, because: str) -> Evidence:
        names = listed([name for files in self._choice.offer.files.values() for name in files], 3)
        stand_in = f"the real {names}, as {because}"
        return replace(stop, stand_in=stand_in, with_other_input="changed", refusal=False, hint=ADD_A_MODEL)


def lacks_a_member(raised: Raised) -> bool:
    """Return whether an exception says that an object, other than None or a tensor, lacks an attribute."""
    return bool(_NO_MEMBER_OF_A_CLASS.match(raised.message))


def core_graph(checkpoint: str) -> Json:
    """Return a prompt of core nodes that samples with any checkpoint. ComfyUI fits the empty latent to the model."""
    settings = {"seed": 0, "steps": 2, "cfg": 1.0, "sampler_name": "euler", "scheduler": "simple", "denoise": 1.0}
    links = {"model": ["1", 0], "positive": ["2", 0], "negative": ["2", 0], "latent_image": ["3", 0]}
    nodes: list[tuple[str, Json]] = [
        ("CheckpointLoaderSimple", {"ckpt_name": checkpoint}),
        ("CLIPTextEncode", {"clip": ["1", 1], "text": "a fox"}),
        ("EmptyLatentImage", {"width": 64, "height": 64, "batch_size": 1}),
        ("KSampler", settings | links),
        ("VAEDecode", {"samples": ["4", 0], "vae": ["1", 2]}),
        ("PreviewImage", {"images": ["5", 0]}),
    ]
    return {str(number): {"class_type": kind, "inputs": inputs} for number, (kind, inputs) in enumerate(nodes, 1)}


def _place(failure: NodeFailed) -> object:
    return failure.node_id, failure.error.type, failure.error.frames[-1:]


def _is_alike(trial: _Trial, failure: NodeFailed) -> bool:
    again = trial.failure
    return again is not None and (_place(again), again.error.message) == (_place(failure), failure.error.message)


def _bypassed(prompt: Json, key: str, definitions: Json) -> Json:
    """Return the prompt with each output of a node replaced by its input of the same type, where it has one."""
    inputs, outputs = prompt[key].get("inputs", {}), definitions[prompt[key]["class_type"]]["output"]

    def same_type(slot: int) -> Iterator[list[object]]:
        for link in (each for each in inputs.values() if isinstance(each, list) and str(each[0]) in prompt):
            if definitions[prompt[str(link[0])]["class_type"]]["output"][link[1]] == outputs[slot]:
                yield link

    def moved(value: object) -> object:
        return next(same_type(value[1]), value) if isinstance(value, list) and str(value[0]) == key else value

    return {
        each: node | {"inputs": {name: moved(value) for name, value in node.get("inputs", {}).items()}}
        for each, node in prompt.items()
    }
