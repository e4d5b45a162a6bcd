from comfy_test.runner.levels.registration.import_effects import side_effects
from comfy_test.runner.observations import SideEffect
from comfy_test.runner.verdict.policy import ruling_on
from tests.unit.runner.sessions import session_for


def test_pip_at_import_gives_one_finding_that_names_what_to_declare(tmp_path):
    session = session_for(tmp_path, {"__init__.py": ""})
    place = {"kind": "side_effect", "file": str(session.installed / "__init__.py"), "line": 3}
    pips = [SideEffect(effect="pip", what=f"python -m pip install {name}", **place) for name in ("Lark", "compel>=2")]

    [found] = side_effects(session, pips, dict.fromkeys(("compel", "lark", "pyparsing"), (None, "2")))

    assert (found.code, ruling_on(found), found.line) == ("pip-at-import", "error", 3)
    assert found.hint.startswith("List compel, lark in requirements.txt")
