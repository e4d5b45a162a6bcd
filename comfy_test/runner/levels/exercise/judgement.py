"""Turns the result of a generated graph into evidence, with the facts about its input that the policy needs."""

from __future__ import annotations

import ast
import re
from collections.abc import Hashable, Iterator
from dataclasses import dataclass, replace
from pathlib import PurePath, PurePosixPath
from typing import NamedTuple

from comfy_test.analysis.distributions import distribution_of
from comfy_test.comfyui.model_families import found_in, model_families
from comfy_test.runner.diagnosis.exceptions import explained, missing_file, missing_module
from comfy_test.runner.diagnosis.failures import (
    evidence_of,
    is_in_output_or_temp,
    is_raised_in_pack,
    is_wrong_call,
    logged_evidence,
    syntax_at,
)
from comfy_test.runner.diagnosis.simulation import rule_broken_on_a_gpu
from comfy_test.runner.diagnosis.vram import is_out_of_vram
from comfy_test.runner.levels.exercise.cases import Case
from comfy_test.runner.levels.exercise.definitions import ANY
from comfy_test.runner.levels.exercise.fallback_inputs import kinds_in, names_a_file
from comfy_test.runner.levels.exercise.graph_runner import Result
from comfy_test.runner.levels.exercise.graphs import Graph
from comfy_test.runner.levels.exercise.samples import STEM
from comfy_test.runner.levels.exercise.variations import SEED
from comfy_test.runner.observations import Failure, OutputFault, Raised, raised_in
from comfy_test.runner.server.script_imports import with_imports
from comfy_test.runner.session import Session
from comfy_test.runner.verdict.evidence import Effect, Evidence, InputKind
from comfy_test.runner.verdict.policy import finding_for
from comfy_test.runner.workflows.outcomes import output_evidence

SAID = ": "
"""The text between the reason why a node could not run and the exception or message that is quoted after it."""

# torch reports a failed allocation as a plain RuntimeError.
_NO_MEMORY = re.compile(r"can't allocate memory|not enough memory|bad_alloc|Insufficient memory")
_A_GPU = re.compile(r"cuda|gpu|\bmps|xpu|nvidia|nvenc|triton|tensorrt|rtx", re.IGNORECASE)
_NO_SUCH_MEMBER = re.compile(r"('(ModelPatcher|CLIP|VAE)' object|module '[\w.]+') has no attribute")
_WRITES = re.compile(r"'[wax]b?'|\b(save|write)\w*\(")
_RAISED_HINT = "Handle that input, narrow the definition, or raise an error that tells the user what to change."
_ALPHA_HINT = "Background removers give RGBA. Work on `image[..., :3]`, or raise an error that says so."
_ZEROS_HINT = "The input was an empty latent or silence, which is all zeros. Guard each division by its norm or range."
_OWN_FAMILY = "a model of the family that it is made for"
_STALE_HINT = "ComfyUI now calls that function with other arguments. Accept `*args` and `**kwargs`, and pass them on."
_VIDEO_HINT = "A latent of Wan or Qwen-Image has 16 channels and five dimensions. Handle its frames, or refuse it."
_OPTIONAL_HINT = "ComfyUI passes nothing for an optional input with no link. Give it a default value in the code."
_LINKED_HINT = "A node's validation gets None for each input that has a link. Check only the other values there."
_ZERO_HINT = "Raise the input's `min` above 0, or handle the 0."


class SharedCause(NamedTuple):
    """A cause that groups the faults of all nodes on one kind of input, so that the pack gets one finding for them."""

    kind: str
    own: Hashable
    """The cause that the fault would have if it were not grouped."""


@dataclass(frozen=True)
class Verdict:
    """The evidence from one run of a node, or the reason why the node could not run."""

    evidence: tuple[Evidence, ...] = ()
    obstacle: str | None = None
    """Why the node did not run, if the reason gives no finding."""
    is_refusal: bool = False
    lacks_control: bool = False
    """Whether the evidence is from small sizes or few steps, and the control with the usual ones ran out of time."""


def judge(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    """Return the evidence from one run of a case, or the reason why that run says nothing about the node."""
    faults = tuple(filter(finding_for, _bad_outputs(session, case, graph, result)))
    if result.ending == "passed":
        logged = filter(finding_for, _logged(session, case, graph, result))
        return Verdict((*faults, *logged), None if result.reached else "was blocked by the node that feeds it")
    if result.ending == "refused":
        return _refused(session, case, graph, result)
    if not result.reached and result.at not in (None, graph.target):
        feeder = graph.prompt.get(result.at or "", {}).get("class_type")
        return Verdict(obstacle=f"needs {feeder} to run first")
    if result.failure and faults:  # An exception that a bad output causes is not a second fault.
        return Verdict(faults)
    if result.failure:
        return _raised(session, case, graph, result.failure, later=result.at != graph.target)
    return _stopped(session, case, graph, result)


def unconfirmed(found: Evidence, case: Case) -> Evidence:
    """Return the note for a suspected fault whose control or confirmation ran out of time."""
    message = f"{case.node.name} may have a fault {case.change}, but the time ran out before it could be confirmed."
    hint = "Raise `node_seconds` and `seconds` under [test.exercise]."
    return Evidence("node-not-exercised", message, hint, node=case.node.name, detail=found.message)


def _input_of(case: Case) -> InputKind:
    is_edge = case.sort in ("absent", "low", "high") or case.data_shape.mask == "empty" or case.asks_for_nothing
    return "degenerate" if is_edge else "generated"


def _with_shared_cause(case: Case, found: Evidence, raised: Raised | None = None) -> Evidence:
    """Adjust a fault's advice and severity to the generated input behind it, such as an alpha channel or a 0.

    If many nodes fail on that kind of input, their faults get one cause, so that the pack gets one finding.
    """
    if found.certain:
        return found
    if raised and case.data_shape.picture == "alpha":
        return replace(found, cause=SharedCause("alpha", found.cause), hint=_ALPHA_HINT)
    if raised and _lacks_an_optional_input(case, raised):
        return replace(found, cause=SharedCause("optional", found.cause), hint=_OPTIONAL_HINT)
    if found.code == "nan-output" and kinds_in(case) & {"LATENT", "AUDIO"}:  # Core's nodes make these of zeros only.
        return replace(found, input="degenerate", cause=SharedCause("zeros", found.cause), hint=_ZEROS_HINT)
    if raised and case.way == "linked" and any(each.name.lower() == "validate_inputs" for each in raised.frames):
        return replace(found, hint=_LINKED_HINT)
    if raised and _picks_beyond_the_end(case, raised):
        return replace(found, effect="harmless")
    if not case.asks_for_nothing:
        return found
    # A division by an input that the definition lets be 0 is a slip. A library that refuses a size of 0 is right.
    is_zero = case.values.get(case.varied or "") == 0
    if is_zero and (raised.is_a("ZeroDivisionError") if raised else found.code == "nan-output"):
        return replace(found, cause=SharedCause(f"zero {found.code}", found.cause), hint=_ZERO_HINT)
    return replace(found, input="blank", cause=SharedCause(f"blank {found.code}", found.cause))


def _picks_beyond_the_end(case: Case, raised: Raised) -> bool:
    """Return whether a node raised IndexError for an input set to its `max`, which can't fit every batch's length."""
    index = f"index {case.values.get(case.varied or '')} is out of bounds"
    return case.sort == "high" and raised.type == "IndexError" and raised.message.startswith(index)


def _lacks_an_optional_input(case: Case, raised: Raised) -> bool:
    """Return whether a node raised a TypeError or a KeyError for an optional input that the case leaves unlinked."""
    left_out = (one.name for one in case.node.inputs if one.optional and not (one.is_widget or one.name in case.links))
    is_about_a_name = is_wrong_call(raised) or raised.type == "KeyError"
    return is_about_a_name and any(f"'{name}'" in raised.message for name in left_out)


def _bad_outputs(session: Session, case: Case, graph: Graph, result: Result) -> Iterator[Evidence]:
    for fault in result.faults:
        if fault.node_id == graph.target:
            found = output_evidence(session, fault, [case.node.name])
            found = replace(
                found,
                message=f"{found.message.removesuffix('.')}, {case.change}.",
                input=_input_of(case),
                effect=_effect_of_shape(fault) or found.effect,
                stand_in=_stand_in_behind(session, case, graph, fault),
            )
            yield _with_shared_cause(case, found)


def _stand_in_behind(session: Session, case: Case, graph: Graph, fault: OutputFault) -> str | None:
    if fault.code == "nan-output" and graph.offer:  # Random weights can give NaN.
        return "a real model"
    if fault.declared == "AUDIO" and graph.offer:  # Every stand-in is a model for pictures.
        return "a model for audio"
    # Many pictures, such as a video's frames or a bracket of exposures, must fit each other.
    pictures = sum("IMAGE" in case.node.input(name).kinds for name in case.links)
    if fault.code == "nan-output" and max(case.data_shape.batch, pictures) > 2:
        return "pictures that belong together"
    if fault.code == "return-mismatch" and fault.left_out and _script_calls("addOutput(", session, case):
        return "the outputs that its script sets"
    if fault.code == "wrong-shape" and fault.left_out and _script_calls("addInput(", session, case):
        return "the inputs that its script adds"
    if _takes_anything(case) and _is_queued_by_the_pack(session, case):
        return "the values that the pack's own graphs give it"
    if case.data_shape.family != "sd15" and fault.code not in ("return-mismatch", "mutated-input"):
        return _OWN_FAMILY
    if fault.code not in ("return-mismatch", "mutated-input") and _takes_anything(case):
        return "a value of the right type"
    # A script may change an output's type with a link or a choice, as from a picture to a latent.
    if case.sort in ("present", "choice") and fault.value_type == "dict" and _has_scripts(session):
        return "the output type that its script sets"
    return None


def _effect_of_shape(fault: OutputFault) -> Effect | None:
    """Return the effect of an IMAGE with an odd shape that a pack may pass among its own nodes on purpose."""
    shape = fault.shape or ()
    if fault.declared != "IMAGE" or fault.code != "wrong-shape":
        return None
    if len(shape) == 4 and fault.tolerated:
        return "harmless"  # Extra channels don't come about by accident.
    # ComfyUI previews and saves [batch, height, width].
    return "tolerated" if len(shape) == 3 and shape[0] < 10 <= min(shape[1:]) else None


def _logged(session: Session, case: Case, graph: Graph, result: Result) -> Iterator[Evidence]:
    for logged in result.logged:
        # IS_CHANGED never gets a linked value, so linking every widget would make most of them raise.
        is_own = logged.node == case.node.name and not (logged.method and case.way == "linked")
        if is_own and (found := logged_evidence(session, logged)):
            found = replace(found, message=f"{found.message.rstrip('.')}. That was {case.change}.")
            found = _on_generated_inputs(session, case, graph, logged.error, found)
            # A node that catches everything also "ran" on a made-up path or text, so each variation still has those.
            guess = None if found.certain else _guess(session, replace(case, sort="start"), graph, logged.error)
            # A workflow on stand-in models has the author's values, and this graph has no stand-in model.
            is_in_both = found.cause in session.logged_on_stand_ins and not graph.offer
            is_proven = is_in_both or _failed_to_save(session, logged.error)
            yield replace(found, stand_in=None if is_proven else found.stand_in or guess)


def _failed_to_save(session: Session, raised: Raised) -> bool:
    """Return whether an exception shows that the pack saves into an output subfolder that it never created."""
    file, frame = missing_file(raised), session.innermost(raised.frames)
    if not (file and frame and is_in_output_or_temp(session, file)) or STEM in file:
        return False
    calls = (each for each in syntax_at(session, frame) if isinstance(each, ast.Call))
    return any(_WRITES.search(ast.unparse(call)) for call in calls)


def _refused(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    assert result.answer is not None
    for error in result.answer.node_errors.get(graph.target, {}).get("errors", ()):
        if str(error.get("type")).startswith("exception_during"):
            raised = raised_in({"exception_message": error.get("details"), **error.get("extra_info", {})})
            if session.innermost(raised.frames):
                return _raised(session, case, graph, Failure(error=raised))
        return Verdict(obstacle=f"is refused by ComfyUI{SAID}{session.shorten_paths(str(error.get('details')))[:200]}")
    return Verdict(obstacle=f"is refused by ComfyUI{SAID}{session.shorten_paths(str(result.answer))[:200]}")


def _raised(session: Session, case: Case, graph: Graph, failure: Failure, later: bool = False) -> Verdict:
    """Return the verdict on an exception. `later` means that code which used the node's output raised it."""
    name, raised = case.node.name, failure.error
    if raised.is_a("InterruptProcessingException"):
        return Verdict(obstacle="interrupts the prompt")
    if None in failure.inputs.values():
        return Verdict(obstacle="gives an empty list" if later else "gets an empty list")
    lead = f"{f'The output of {name}' if later else name} raises {case.change}"
    found = replace(evidence_of(session, failure, lead, ("node-raised", _RAISED_HINT)), node=name)
    found = _on_generated_inputs(session, case, graph, raised, found, later)
    found = _with_shared_cause(case, found, raised)
    found = allowing_optional_packages(session, found, raised)
    if found.code == "undeclared-python-dep" and found.effect == "tolerated" and case.sort == "choice":
        found = replace(found, effect="harmless")  # The pack tells those who make this choice what to install.
    if finding_for(found):
        return Verdict((found,))
    said = SAID + session.shorten_paths(str(raised))[:200]
    if found.need:
        return Verdict(obstacle=f"needs {found.need}")
    return Verdict(
        obstacle=f"refuses its inputs{said}" if found.refusal else f"needs {found.stand_in}{said}",
        is_refusal=found.refusal,
    )


def _on_generated_inputs(
    session: Session, case: Case, graph: Graph, raised: Raised, found: Evidence, later: bool = False
) -> Evidence:
    """Return the evidence for an exception, with the kind of its input and with what was made up for it."""
    guess = "a real model" if later else _guess(session, case, graph, raised)
    # A library that needs a further package for the call that the node makes by default needs it for every user.
    if found.code == "undeclared-python-dep" and case.sort == "start" and not (later or found.need):
        found = replace(found, certain=not session.in_pack(raised.frames[-1].file) or found.certain)
    certain = found.certain and not (guess and is_wrong_call(raised))
    # A patch may be meant for another model's call, so a wrong call does not count if the model made it.
    by_the_model = later and any("/comfy/model_base.py" in frame.file for frame in raised.frames[-2:])
    is_wrong_anyway = (is_wrong_call(raised) and not by_the_model) or bool(_NO_SUCH_MEMBER.search(raised.message))
    is_wrong_anyway |= _breaks_a_rule_of_cuda(session, raised)
    if not later and is_raised_in_pack(session, raised):
        is_wrong_anyway |= _lacks_an_optional_input(case, raised)
    stand_in = None if found.certain or is_wrong_anyway else guess or _outside_the_pack(session, case, raised)
    if (family := case.data_shape.family) != "sd15" and not (found.certain and not is_wrong_call(raised)):
        made_for = _families_named(case, raised)
        if made_for == {family} or (case.refuses_sd15 and not made_for):
            certain = certain or (later and is_wrong_call(raised) and _is_the_packs_function(session, raised))
            found = replace(found, hint=_STALE_HINT) if certain and later else found
        elif family == "wan" and raised.type == "IndexError" and "for dimension 2 " in raised.message:
            stand_in = "a latent of more frames"
        elif family == "wan" and not (graph.offer or made_for):
            found = replace(found, hint=_VIDEO_HINT, cause=SharedCause("video", found.cause))
        else:
            certain, stand_in = False, _OWN_FAMILY
    if raised.is_a("MemoryError") or _NO_MEMORY.search(raised.message) or is_out_of_vram(raised):
        stand_in = "more memory"
    if found.code == "cuda-assumed" and _asks_for_a_gpu(case):
        stand_in = "a GPU"
    return replace(found, input=_input_of(case), certain=certain, stand_in=stand_in)


def _breaks_a_rule_of_cuda(session: Session, raised: Raised) -> bool:
    """Return whether the pack's own call of torch failed on a real GPU for a wrong device, dtype or generator.

    A stand-in model can't be the cause, because it has the device and the dtype of a real one.
    """
    caller = next((frame for frame in reversed(raised.frames) if "torch" not in PurePath(frame.file).parts), None)
    return bool(session.gpu and caller and session.in_pack(caller.file) and rule_broken_on_a_gpu(raised))


def _asks_for_a_gpu(case: Case) -> bool:
    return bool(_A_GPU.search(" ".join(map(str, [case.node.name, *case.values.values()]))))


def _families_named(case: Case, raised: Raised) -> set[str]:
    """Return the families that a node's id, or the function that was called wrongly, is named after."""
    table = model_families()
    function = raised.message.partition("(")[0] if is_wrong_call(raised) else ""
    words = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", f"{case.node.name} {function}")
    named = {key for key, each in table.families.items() if each.matches(words) or found_in(rf"(^|_){key[:7]}", words)}
    return named | ({"another"} if found_in(table.unsupported, words) else set())


def _is_the_packs_function(session: Session, raised: Raised) -> bool:
    """Return whether the function that a wrong call names is one that the pack defines."""
    names = (name for name in raised.message.partition("(")[0].split(".") if name.isidentifier())
    definition = re.compile(rf"\b(def|class) +{next(names, '<none>')}\b")
    return any(definition.search(session.source.text(file)) for file in session.source.scanned if file.endswith(".py"))


def _stopped(session: Session, case: Case, graph: Graph, result: Result) -> Verdict:
    name = case.node.name
    if result.raised:
        hint = "Raise an ordinary exception. This one ends the thread that runs workflows, until ComfyUI restarts."
        lead = f"{name} ends ComfyUI's worker {case.change}"
        found = explained(session, result.raised, lead, ("node-raised", hint), node=name)
        return Verdict((replace(found, input=_input_of(case)),))
    assert result.end is not None
    found = replace(result.end, message=f"{result.end.message} That was {case.change}.", input=_input_of(case))
    if result.ending == "hung":
        found = replace(
            found, hint=f"{found.hint} If it only needs more time, raise `node_seconds` under [test.exercise]."
        )
        # A node that does nothing meanwhile may wait for a script to call one of the pack's routes.
        is_asking = result.sent_messages or (result.is_idle and _has_scripts(session))
        if is_asking or case.sort in ("high", "choice", "present") or graph.offer:
            found = replace(found, stand_in="more time, or an answer from its user")
        elif not (session.gpu or result.is_idle) and _asks_for_a_gpu(case):
            found = replace(found, stand_in="a GPU")
    if found.code == "out-of-memory" and case.sort != "start":
        found = replace(found, stand_in="more memory")
    return Verdict((found,)) if finding_for(found) else Verdict(obstacle=f"needs {found.stand_in}")


def _guess(session: Session, case: Case, graph: Graph, raised: Raised) -> str | None:
    """Name the real thing for a made-up input that may have caused the exception, or return None if there is none.

    After the node has run once, only an input that the variation brings in counts.
    """
    in_the_pack = is_raised_in_pack(session, raised)
    # A stand-in that worked with the first seed works with any other.
    is_of_any_model = case.sort == "data" or (case.sort in ("low", "high") and SEED.search(case.varied or ""))
    if graph.offer and not (is_of_any_model or (in_the_pack and raised.type == "ZeroDivisionError")):
        return "a real model"
    if case.node.hidden & {"EXTRA_PNGINFO", "PROMPT"} and case.sort != "way" and raised.is_a("KeyError", "IndexError"):
        return "a workflow from the frontend"
    is_bare = not case.node.inputs and case.sort == "start" and _has_scripts(session)
    if is_bare or _lacks_added_inputs(session, case, raised):
        return "the inputs that its script adds"
    fresh = case.sort in ("start", "choice", "present")  # A choice may use an input that was unused before.
    for one in case.node.inputs if fresh else ():
        given = one.name in case.links and (case.sort != "present" or one.name == case.varied)
        blank = one.kind == "STRING" and case.values.get(one.name) == "" and case.sort != "present"
        is_a_sample = (
            case.sort != "present" and STEM in str(case.values.get(one.name)) and not one.options.get("image_upload")
        )
        if (
            blank
            or is_a_sample
            or (given and case.links[one.name].is_guess)
            or (names_a_file(one) and case.sort == "start")
        ):
            return f"a real value for `{one.name}`"
    return None


def _outside_the_pack(session: Session, case: Case, raised: Raised) -> str | None:
    """Name what a user would have brought along, if the node failed on a file or a program that is not the pack's."""
    if raised.is_a("SubprocessError"):
        return "a program that works in this lane"
    if not raised.is_a("OSError") or not (raised.errno or raised.is_a("FileNotFoundError", "UnidentifiedImageError")):
        return None
    file = missing_file(raised)
    is_typed = any(PurePosixPath(file or "").name in str(value) for value in case.values.values())
    return None if session.in_pack(file) and not is_typed else "a file or a program that the lane lacks"


def allowing_optional_packages(session: Session, found: Evidence, raised: Raised) -> Evidence:
    """Return the evidence for an exception, marked as tolerated if it only lacks a package that is optional."""
    is_optional = found.code == "undeclared-python-dep" and _is_optional(session, missing_module(raised))
    return replace(found, effect="tolerated") if is_optional else found


def _is_optional(session: Session, module: str | None) -> bool:
    """Return whether the pack tells its users to install a module's package themselves, if they want its feature."""
    source = session.source
    distribution = distribution_of(module or "").removesuffix("-headless")
    names = "|".join(re.escape(name).replace("\\-", "[-_]") for name in (module or "", distribution))
    mention = re.compile(rf"(?i)(?<![\w-])(comfyui[-_])?({names})(?!\w)")
    for file in (file for file in source.files if "/" not in file):
        if file.lower().startswith("readme"):
            text = "\n".join(line for line in source.text(file).splitlines() if re.search("(?i)install|optional", line))
        elif file == "pyproject.toml":
            text = source.text(file).partition("optional-dependencies]")[2].partition("\n[")[0]
        else:  # A mention here is a comment, or a line of a further file such as requirements-extra.txt.
            text = source.text(file) if re.fullmatch(r"(?i).*requirements.*\.txt", file) else ""
        if mention.search(text):
            return True
    return False


def _has_scripts(session: Session) -> bool:
    return any(path.endswith(".js") for path in session.source.files)


def _script_calls(call: str, session: Session, case: Case) -> bool:
    return any(call in session.source.text(path) for path in session.source.scripts_naming(case.node.name))


def _lacks_added_inputs(session: Session, case: Case, raised: Raised) -> bool:
    """Return whether a node failed to look up a value that it would get from a socket which a script adds.

    Such a socket is not in the node's definition, so its value can reach the node only through `**kwargs`.
    """
    if not raised.is_a("KeyError", "IndexError", "StopIteration", "NameError"):
        return False
    takes_any_input = any(
        isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef) and each.args.kwarg
        for frame in raised.frames
        for each in syntax_at(session, frame)
    )
    scripts = with_imports(session.source, session.source.scripts_naming(case.node.name)) if takes_any_input else ()
    return any("addInput(" in text for text in scripts)


def _is_queued_by_the_pack(session: Session, case: Case) -> bool:
    """Return whether the pack's code adds a node to graphs of its own, as a node that expands does."""
    added = re.compile(rf"""(class_type["']\s*:|\.node\()\s*["']{re.escape(case.node.name)}["']""")
    return any(added.search(session.source.text(file.path)) for file in session.source.python)


def _takes_anything(case: Case) -> bool:
    return any(ANY in case.node.input(name).kinds for name in case.links)
