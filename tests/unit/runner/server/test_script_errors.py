from types import SimpleNamespace

import pytest

from comfy_test.model.browser import ConsoleLine, CoreFault, ScriptFailure
from comfy_test.runner.levels.exercise.frontend.core_features import _evidence_for
from comfy_test.runner.levels.exercise.frontend.renderers import _NOT_FOR_NODES2
from comfy_test.runner.server.script_errors import Scripts
from comfy_test.runner.verdict.policy import ruling_on
from tests.unit.runner.sessions import SERVER, session_for

MAIN = f"{SERVER}/extensions/pack/main.js"
EXTENSION = 'import { app } from "../../scripts/app.js";\n'
NO_MODULE = f"TypeError: Failed to fetch dynamically imported module: {MAIN}"


def scripts_of(tmp_path, main, module="", page=""):
    session = session_for(tmp_path, {"web/main.js": EXTENSION + main, "web/parts/view.js": module, "web/a.html": page})
    pack = SimpleNamespace(web={"pack": str(session.installed / "web")})
    return Scripts(session, pack, ["/extensions/pack/main.js", "/extensions/pack/parts/view.js"])


def test_a_comment_is_not_the_place_of_a_finding(tmp_path):
    scripts = scripts_of(tmp_path, "// onDraw paints\n/**\n * onDraw\n */\nnode.onDraw = paint;")

    assert scripts.place_of("onDraw") == ("web/main.js", 6)


@pytest.mark.parametrize(
    ("readme", "is_declared"),
    [
        ("Nodes 2.0 is not supported until it has docs.", True),
        ("Please disable **Nodes 2.0** first.", True),
        ("Nodes 2.0 is supported. Not supported: macOS.", False),
    ],
)
def test_a_readme_may_say_that_the_pack_is_not_for_nodes_2(readme, is_declared):
    assert bool(_NOT_FOR_NODES2.search(readme)) is is_declared


@pytest.mark.parametrize(
    ("main", "path", "ruling"),
    [
        ('try {\n await fetch("/theirs/list"); } catch {}', "/theirs/list", "note"),
        ('await fetch("/theirs/list");', "/theirs/list", "warning"),
        ('fetch("/pack/lsit").catch(() => {});', "/pack/lsit", "warning"),
    ],
)
def test_a_guarded_request_for_another_packs_route_is_a_note(tmp_path, main, path, ruling):
    scripts = scripts_of(tmp_path, main)
    scripts.routes = ("/prompt",)
    line = ConsoleLine(kind="error", text="Failed to load resource: a status of 404", origin=SERVER + path)

    assert ruling_on(scripts.fault_in(line, None)) == ruling


def in_a_hook(error):
    return ConsoleLine(kind="error", text=f"Error calling extension 'A' method 'setup' {error}\n    at {MAIN}:2:1")


@pytest.mark.parametrize(
    ("main", "module", "error", "ruling"),
    [
        ('import "./parts/view.js";', 'import "https://cdn.example/three.js";', NO_MODULE, "warning"),
        ('import "./parts/veiw.js";', 'import "https://cdn.example/three.js";', NO_MODULE, "error"),
        ('await fetch("https://cdn.example/tags.csv");', "", "TypeError: Failed to fetch", "warning"),
        ('import { it } from "vitest";', "", 'TypeError: Failed to resolve module specifier "vitest"', "warning"),
        ('import { h } from "vue";', "", 'TypeError: Failed to resolve module specifier "vue"', "error"),
    ],
)
def test_a_script_that_fails_to_load_is_an_error_if_users_lose_it_too(tmp_path, main, module, error, ruling):
    found = scripts_of(tmp_path, main, module).load_failure(ScriptFailure(script=MAIN, error=error))

    assert ruling_on(found) == ruling


@pytest.mark.parametrize(
    ("unreachable", "error", "ruling"),
    [
        ("https://cdn.example/three.js", "ReferenceError: THREE is not defined", "warning"),
        ("https://other.example/font.css", "ReferenceError: THREE is not defined", "error"),
        ("https://cdn.example/three.js", "TypeError: node.draw is not a function", "error"),
        ("https://cdn.example/three.js", "TypeError: Failed to fetch", "warning"),
        ("https://cdn.example/three.js", "Error: Failed to fetch the presets: 404", "error"),
    ],
)
def test_a_hook_that_throws_for_lack_of_a_site_is_no_error(tmp_path, unreachable, error, ruling):
    scripts = scripts_of(tmp_path, 'tag.src = "https://cdn.example/three.js";')
    refusal = ConsoleLine(kind="error", text="Failed to load resource: net::ERR_NAME_NOT_RESOLVED", origin=unreachable)

    assert scripts.fault_in(refusal, None) is None
    assert ruling_on(scripts.fault_in(in_a_hook(error), None)) == ruling


def test_errors_that_follow_from_a_library_of_a_shipped_page_give_one_warning(tmp_path):
    library = "https://cdn.example/three.js"
    scripts = scripts_of(tmp_path, "", page=f'<script src="{library}"></script>')
    scripts.fault_in(ConsoleLine(kind="error", text="Failed to load resource: net::ERR_FAILED", origin=library), None)

    errors = ("ReferenceError: THREE is not defined", "TypeError: the scene is null")
    first, second = (scripts.fault_in(in_a_hook(error), None) for error in errors)

    assert (ruling_on(first), ruling_on(second), first.cause) == ("warning", "warning", second.cause)


@pytest.mark.parametrize(
    ("main", "place"), [("graph.remove(link);", ("web/main.js", 2)), ("original.apply(this, values);", (None, None))]
)
def test_an_error_in_the_frontend_names_only_a_line_that_led_to_it(tmp_path, main, place):
    stack = f"TypeError: no node\n    at remove ({SERVER}/assets/index.js:1:1)\n    at {MAIN}:2:7"

    found = scripts_of(tmp_path, main).fault_in(ConsoleLine(kind="pageerror", text=stack), None)

    assert (found.code, (found.file, found.line)) == ("js-uncaught", place)


@pytest.mark.parametrize(
    ("stack", "ruling", "line"), [(None, "warning", 3), (f"TypeError: no list\n    at {MAIN}:4:1", "error", 4)]
)
def test_a_cancel_that_sends_nothing_is_an_error_at_the_line_that_throws(tmp_path, stack, ruling, line):
    scripts = scripts_of(tmp_path, "api.queuePrompt = queue;\napi.interrupt = (id) =>\n  original.apply(api, id);")

    found = _evidence_for(scripts, CoreFault(kind="cancel", text="Cancel sends no request", stack=stack), "So")

    assert (ruling_on(found), found.line) == (ruling, line)


@pytest.mark.parametrize(
    ("main", "module", "may_differ"),
    [
        ('node.color = "#335";', 'import { api } from "../../../scripts/api.js";', False),
        ("", 'import { api } from "../../../../scripts/api.js";', True),
        ('import { api } from "/scripts/api.js";', "", True),
        ("fetch(`${location.origin}/${name}`);", "", True),
        ("if (LiteGraph.vueNodesMode) redraw();", "", True),
    ],
)
def test_the_second_page_is_needed_for_an_address_from_the_root_or_for_nodes2(tmp_path, main, module, may_differ):
    assert scripts_of(tmp_path, main, module).may_differ_between_pages() is may_differ


@pytest.mark.parametrize(
    ("path", "ruling"),
    [
        ("/extensions/Another-Pack/tooltip.js", "note"),
        ("/extensions/pack/tooltip.js", "warning"),
        ("/extensions/core/tooltip.js", "warning"),
        ("/extensions/Old-Name/parts/view.js", "warning"),
    ],
)
def test_a_missing_file_is_only_a_note_if_it_is_another_packs(tmp_path, path, ruling):
    scripts = scripts_of(tmp_path, f'import("{path}").catch(() => {{}});')
    scripts.routes = ("/prompt",)
    text = "Failed to load resource: the server responded with a status of 404 (Not Found)"

    assert ruling_on(scripts.fault_in(ConsoleLine(kind="error", text=text, origin=SERVER + path), None)) == ruling


@pytest.mark.parametrize(("folders", "ruling"), [(["Pack", "pack"], "warning"), (["pack"], "error")])
def test_a_script_that_is_served_twice_has_loaded_once(tmp_path, folders, ruling):
    session = session_for(tmp_path, {"web/main.js": EXTENSION})
    pack = SimpleNamespace(web=dict.fromkeys(folders, str(session.installed / "web")))
    scripts = Scripts(session, pack, [f"/extensions/{name}/main.js" for name in folders])
    failure = ScriptFailure(script=MAIN, error="Error: Extension named 'A' already registered.")

    assert ruling_on(scripts.load_failure(failure)) == ruling


@pytest.mark.parametrize(
    ("notice", "ruling"),
    [
        ("Parameter defaultValue is deprecated. The default value in the definition will be used instead.", "note"),
        ("widget.inputEl is deprecated. Use widget.element instead.", "warning"),
    ],
)
def test_an_argument_that_the_frontend_already_ignores_is_a_note(tmp_path, notice, ruling):
    line = ConsoleLine(kind="deprecation", text=f"{notice}\n    at setup ({MAIN}:2:1)")

    assert [*map(ruling_on, scripts_of(tmp_path, "read();").deprecation_in(line))] == [ruling]


@pytest.mark.parametrize(
    ("caller", "ruling"), [("", "warning"), (f"\n    at draw ({SERVER}/assets/index.js:9:9)", "error")]
)
def test_an_error_in_a_scripts_own_timer_is_a_warning_and_one_that_stops_the_frontend_is_an_error(
    tmp_path, caller, ruling
):
    line = ConsoleLine(kind="pageerror", text=f"ReferenceError: ready is not defined\n    at {MAIN}:2:1{caller}")

    assert ruling_on(scripts_of(tmp_path, "ready = true;").fault_in(line, None)) == ruling


@pytest.mark.parametrize(
    ("caller", "place"), [(f"\n    at draw ({MAIN}:2:3)", ("web/main.js", 2)), ("", ("web/parts/view.js", 1))]
)
def test_an_error_in_a_minified_library_is_placed_at_its_caller(tmp_path, caller, place):
    stack = f"Error: no such element\n    at t.edit ({SERVER}/extensions/pack/parts/view.js:1:447552){caller}"

    found = scripts_of(tmp_path, "edit();").thrown(stack, "", None)

    assert (found.file, found.line) == place


def test_a_script_that_fails_to_load_has_its_absent_import_named(tmp_path):
    scripts = scripts_of(tmp_path, 'import "./parts/view.js";\nimport "./parts/View.js";')

    found = scripts.load_failure(ScriptFailure(script="/extensions/pack/main.js", error=NO_MODULE))

    assert "has no web/parts/View.js" in found.hint


@pytest.mark.parametrize(
    ("served", "node", "rulings"),
    [([], "Tuner", ["warning"]), ([], "Other", []), (["/extensions/pack/ui.js"], "Tuner", [])],
)
def test_an_extension_for_a_node_must_be_served(tmp_path, served, node, rulings):
    session = session_for(tmp_path, {"web/ui.js": 'app.registerExtension({ nodeCreated: (n) => n.type === "Tuner" });'})
    scripts = Scripts(session, SimpleNamespace(web={"pack": str(session.installed / "web")}), served)

    assert [*map(ruling_on, scripts.unserved([node]))] == rulings
