from types import SimpleNamespace

import pytest

from comfy_test.runner.diagnosis.failures import logged_evidence, need_behind
from comfy_test.runner.levels.exercise.cases import Case
from comfy_test.runner.levels.exercise.definitions import definition_of
from comfy_test.runner.levels.exercise.graph_runner import Result
from comfy_test.runner.levels.exercise.graphs import PREFIX, STAND_INS, Graph
from comfy_test.runner.levels.exercise.judgement import judge
from comfy_test.runner.observations import Logged, NodeFailed, OutputFault
from comfy_test.runner.verdict.policy import ruling_on
from tests.unit.runner.sessions import raised_by, session_for

FORMATS = "def run(text, **more):\n    return text.format(**more)"
THROUGH_A_MODULE = 'import { grow } from "./shared/all.js";\nif (name === "Format") grow(type);'


@pytest.mark.parametrize(
    ("code", "script", "rulings"),
    [
        (FORMATS, THROUGH_A_MODULE, []),
        (FORMATS, 'if (name === "Format") node.addInput("a");', []),
        ("def run(text, **more):\n    return eval(text, more)", THROUGH_A_MODULE, []),
        (FORMATS, 'if (name === "Format") node.color = "red";', ["warning"]),
        ("def run(text):\n    return text.format()", THROUGH_A_MODULE, ["warning"]),
        ("def run(text, **more):\n    return txet", THROUGH_A_MODULE, ["error"]),
    ],
)
def test_a_node_is_excused_only_if_it_can_get_inputs_from_a_script(tmp_path, code, script, rulings):
    modules = {"web/shared/all.js": 'export * from "../grow.js";', "web/grow.js": 'node.addInput("a");'}
    session = session_for(tmp_path, {"__init__.py": code, "web/main.js": script, **modules})
    case = Case(definition_of("Format", {"input": {"required": {"text": ["STRING"]}}}), {"text": "{a}"}, {})
    failure = NodeFailed(error=raised_by(session, "run('{a}')"))

    verdict = judge(session, case, Graph({}, "1"), Result("raised", started=True, at="1", failure=failure))

    assert [*map(ruling_on, verdict.evidence)] == rulings
    assert rulings or verdict.obstacle.startswith("needs the inputs that its script adds")


def rulings_on_output(session, inputs, links, prompt=(), **fault):
    case = Case(definition_of("Unwrap", {"input": inputs}), {}, dict.fromkeys(links, SimpleNamespace(kind="IMAGE")))
    faults = (OutputFault(kind="output_fault", node_id="1", node="Unwrap", text="is wrong", **fault),)
    verdict = judge(session, case, Graph(dict(prompt), "1"), Result("passed", started=True, faults=faults))
    return [*map(ruling_on, verdict.evidence)]


@pytest.mark.parametrize(("code", "is_error"), [('graph.node("Unwrap", values=(1,))', False), ("", True)])
def test_a_node_that_the_pack_queues_itself_is_not_judged_on_a_guessed_value(tmp_path, code, is_error):
    session = session_for(tmp_path, {"__init__.py": code})

    rulings = rulings_on_output(session, {"required": {"values": ["*"]}}, ["values"], code="return-mismatch")

    assert ("error" in rulings) is is_error


@pytest.mark.parametrize(("declared", "is_error"), [("AUDIO", False), ("IMAGE", True)])
def test_audio_from_a_stand_in_model_proves_nothing(tmp_path, declared, is_error):
    session, inputs = session_for(tmp_path, {"__init__.py": ""}), {"required": {"vae": ["VAE"]}}
    prompt = {"2": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": PREFIX + next(iter(STAND_INS))}}}

    rulings = rulings_on_output(session, inputs, ["vae"], prompt, code="wrong-shape", declared=declared)

    assert ("error" in rulings) is is_error


@pytest.mark.parametrize(("mode", "rulings"), [("w", ["warning"]), ("r", [])])
def test_a_swallowed_failure_to_save_under_the_output_folder_is_no_lack_of_the_lane(tmp_path, mode, rulings):
    file = str(tmp_path / "ComfyUI/output/SVG/a.svg")
    session = session_for(tmp_path, {"__init__.py": f"def run():\n    open({file!r}, {mode!r})"})
    logged = (Logged(kind="logged", node="Saves", error=raised_by(session, "run()")),)
    case = Case(definition_of("Saves", {"input": {}}), {}, {})

    verdict = judge(session, case, Graph({}, "1"), Result("passed", started=True, logged=logged))

    assert [*map(ruling_on, verdict.evidence)] == rulings


@pytest.mark.parametrize(("folder", "is_a_need"), [("models/loras", True), ("output/cache", False)])
def test_a_file_under_the_output_folder_is_no_absent_model(tmp_path, folder, is_a_need):
    file = str(tmp_path / "ComfyUI" / folder / "a.pt")
    session = session_for(tmp_path, {"__init__.py": f"def run():\n    open({file!r})"})

    assert bool(need_behind(session, raised_by(session, "run()"))) is is_a_need


@pytest.mark.parametrize(
    ("sort", "readme", "ruling"),
    [("choice", "pip install absent", "note"), ("start", "pip install absent", "warning"), ("choice", "", "error")],
)
def test_a_package_that_the_readme_names_is_a_note_if_only_a_choice_needs_it(tmp_path, sort, readme, ruling):
    session = session_for(tmp_path, {"__init__.py": "def run():\n    import absent", "README.md": readme})
    case = Case(definition_of("Traces", {"input": {}}), {}, {}, sort=sort)
    failure = NodeFailed(error=raised_by(session, "run()"))

    verdict = judge(session, case, Graph({}, "1"), Result("raised", started=True, at="1", failure=failure))

    assert [*map(ruling_on, verdict.evidence)] == [ruling]


@pytest.mark.parametrize(
    ("fault", "ruling"),
    [
        ({"tolerated": True}, "note"),
        ({"tolerated": True, "value_type": "str"}, "warning"),
        ({"left_out": (1,)}, "error"),
    ],
)
def test_values_beyond_the_declared_outputs_are_only_a_note(tmp_path, fault, ruling):
    session = session_for(tmp_path, {"__init__.py": ""})

    assert rulings_on_output(session, {}, [], code="return-mismatch", **fault) == [ruling]


@pytest.mark.parametrize(("varied", "rulings"), [("seed", ["warning"]), ("strength", [])])
def test_a_stand_in_is_no_excuse_for_a_seed_that_is_too_large(tmp_path, varied, rulings):
    session = session_for(tmp_path, {"__init__.py": "def run():\n    (2**64).to_bytes(4, 'big')"})
    prompt = {"2": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": PREFIX + next(iter(STAND_INS))}}}
    case = Case(definition_of("Bends", {"input": {}}), {}, {}, sort="high", varied=varied)
    failure = NodeFailed(error=raised_by(session, "run()"))

    verdict = judge(session, case, Graph(prompt, "1"), Result("raised", started=True, at="1", failure=failure))

    assert [*map(ruling_on, verdict.evidence)] == rulings


def test_optional_inputs_with_no_default_value_share_one_cause(tmp_path):
    session = session_for(tmp_path, {"__init__.py": "def run(mask): ..."})
    case = Case(definition_of("Switch", {"input": {"optional": {"mask": ["MASK"]}}}), {}, {})
    failure = NodeFailed(error=raised_by(session, "run()"))

    [found] = judge(session, case, Graph({}, "1"), Result("raised", started=True, at="1", failure=failure)).evidence

    assert (found.cause.kind, "default value" in found.hint) == ("optional", True)


@pytest.mark.parametrize(("key", "rulings"), [("extra", ["warning"]), ("another", [])])
def test_a_made_up_value_is_no_excuse_for_needing_an_optional_input(tmp_path, key, rulings):
    session = session_for(tmp_path, {"__init__.py": f"def run(**inputs):\n    return inputs.pop('{key}')"})
    inputs = {"required": {"text": ["STRING"]}, "optional": {"extra": ["IMAGE"]}}
    case = Case(definition_of("Pops", {"input": inputs}), {"text": ""}, {})
    failure = NodeFailed(error=raised_by(session, "run()"))

    verdict = judge(session, case, Graph({}, "1"), Result("raised", started=True, at="1", failure=failure))

    assert [*map(ruling_on, verdict.evidence)] == rulings


@pytest.mark.parametrize(("script", "rulings"), [("node.addInput('a')", []), ("node.color = 'red'", ["warning"])])
def test_an_empty_output_is_excused_if_a_script_adds_the_nodes_inputs(tmp_path, script, rulings):
    session = session_for(tmp_path, {"__init__.py": "", "web/main.js": f'if (name === "Unwrap") {script};'})

    assert rulings_on_output(session, {}, [], code="wrong-shape", tolerated=True, left_out=(0,)) == rulings


@pytest.mark.parametrize(
    ("message", "code"),
    [
        ("expected mat1 and mat2 to have the same dtype, but got: c10::Half != float", "mismatched-dtypes"),
        ("\"svd_cuda_gesvdjBatched\" not implemented for 'Half'", "mismatched-dtypes"),
        ("Input type (torch.cuda.HalfTensor) and weight type (torch.cuda.FloatTensor) should be", "mismatched-dtypes"),
        ("Input type (torch.cuda.HalfTensor) and weight type (torch.HalfTensor) should be the same", "mixed-devices"),
        ("Expected all tensors to be on the same device, but found at least two devices", "mixed-devices"),
        ("Expected a 'cuda' device type for generator but found 'cpu'", "generator-device"),
        ("mat1 and mat2 shapes cannot be multiplied (64x32 and 320x320)", None),
    ],
)
def test_on_a_real_gpu_a_stand_in_is_no_excuse_for_a_wrong_device_or_dtype(tmp_path, message, code):
    session = session_for(
        tmp_path, {"__init__.py": f"def run():\n    (_ for _ in ()).throw(RuntimeError({message!r}))"}
    )
    session.gpu = True
    prompt = {"2": {"class_type": "CheckpointLoaderSimple", "inputs": {"ckpt_name": PREFIX + next(iter(STAND_INS))}}}
    case = Case(definition_of("Patches", {"input": {}}), {}, {})
    failure = NodeFailed(error=raised_by(session, "run()"))

    verdict = judge(session, case, Graph(prompt, "1"), Result("raised", started=True, at="3", failure=failure))

    assert [(each.code, ruling_on(each)) for each in verdict.evidence] == ([(code, "warning")] if code else [])


@pytest.mark.parametrize(("pictures", "is_error"), [("ab", True), ("abc", False)])
def test_nan_from_many_made_up_pictures_proves_nothing(tmp_path, pictures, is_error):
    session, inputs = session_for(tmp_path, {"__init__.py": ""}), {"required": {name: ["IMAGE"] for name in pictures}}

    assert ("error" in rulings_on_output(session, inputs, pictures, code="nan-output")) is is_error


@pytest.mark.parametrize(("was_in_a_workflow", "rulings"), [(True, ["warning"]), (False, [])])
def test_an_exception_that_a_workflow_on_stand_ins_logged_too_has_no_excuse(tmp_path, was_in_a_workflow, rulings):
    session = session_for(tmp_path, {"__init__.py": "def run():\n    b'a'.decode('exr')"})
    logged = Logged(kind="logged", node="Saves", error=raised_by(session, "run()"))
    case = Case(definition_of("Saves", {"input": {"required": {"folder": ["STRING"]}}}), {"folder": ""}, {})
    if was_in_a_workflow:
        session.logged_on_stand_ins.add(logged_evidence(session, logged).cause)

    verdict = judge(session, case, Graph({}, "1"), Result("passed", started=True, logged=(logged,)))

    assert [*map(ruling_on, verdict.evidence)] == rulings


@pytest.mark.parametrize(("index", "ruling"), [(100, "note"), (7, "warning")])
def test_the_largest_index_may_lie_beyond_a_batch(tmp_path, index, ruling):
    code = f"def run():\n    (_ for _ in ()).throw(IndexError('index {index} is out of bounds for dimension 0'))"
    session = session_for(tmp_path, {"__init__.py": code})
    case = Case(definition_of("Picks", {"input": {}}), {"index": 100}, {}, sort="high", varied="index")
    failure = NodeFailed(error=raised_by(session, "run()"))

    verdict = judge(session, case, Graph({}, "1"), Result("raised", started=True, at="1", failure=failure))

    assert [*map(ruling_on, verdict.evidence)] == [ruling]
