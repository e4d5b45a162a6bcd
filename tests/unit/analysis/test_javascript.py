"""Which scripts are read, whose names are whose, and what the report says."""

from pathlib import Path

import pytest

from comfy_test.analysis.javascript import JavascriptReport, check_javascript, legacy_imports
from comfy_test.analysis.source import PackSource

WRITE = "window.cache = 1"


def pack(root: Path, files: dict[str, str]) -> PackSource:
    for path, content in files.items():
        (root / path).parent.mkdir(parents=True, exist_ok=True)
        (root / path).write_bytes(content.encode())
    return PackSource(root, files)


def check(root: Path, files: dict[str, str]) -> JavascriptReport:
    return check_javascript(pack(root, files), pack_name="ComfyUI-Folder")


def places(report: JavascriptReport) -> list[tuple[str, str]]:
    return [(one.code, one.place) for one in report.findings]


@pytest.mark.parametrize(
    ("files", "web_dir"),
    [
        ({"pyproject.toml": '[tool.comfy]\nweb = "ui"', "__init__.py": 'WEB_DIRECTORY = "js"'}, "ui"),
        ({"__init__.py": 'WEB_DIRECTORY = "./js/"'}, "js"),
        ({"__init__.py": 'WEB_DIRECTORY: str = "."'}, "."),
        ({"__init__.py": '# WEB_DIRECTORY = "js"', "pyproject.toml": "tool = 1"}, "web"),
        ({"__init__.py": 'WEB_DIRECTORY = "../js"'}, "web"),
    ],
)
def test_the_web_folder_is_found(tmp_path: Path, files: dict[str, str], web_dir: str) -> None:
    scripts = dict.fromkeys(("ui/a.js", "js/a.js", "web/a.js", "javascript/a.js"), "")
    assert check(tmp_path, files | scripts).web_dir == web_dir


def test_the_servers_web_folder_wins(tmp_path: Path) -> None:
    source = pack(tmp_path, {"web/a.js": WRITE, "js/a.js": WRITE, "js2/a.js": WRITE})
    assert places(check_javascript(source, pack_name="p", web_dir="js")) == [("global-write", "js/a.js:1")]


def test_no_web_folder_passes(tmp_path: Path) -> None:
    report = check(tmp_path, {"tools/a.js": WRITE})
    assert (report.findings, report.files, report.document()["web_dir"]) == ([], 0, None)


def test_every_js_is_read_and_each_mjs_that_they_import(tmp_path: Path) -> None:
    files = {
        "web/lib/a.js": "import '../b.mjs?v=1'; // import '../unused.mjs'",
        "web/b.mjs": "import('/extensions/ComfyUI-Folder/c.mjs')",
        "web/c.mjs": f"import './b.mjs'; {WRITE}",
        "web/unused.mjs": WRITE,
    }
    report = check(tmp_path, files)
    assert (report.files, places(report)) == (3, [("global-write", "web/c.mjs:1")])


def test_values_are_followed_through_the_packs_modules(tmp_path: Path) -> None:
    files = {
        "web/a.js": "import { comfy, KEY, api } from './b.js'\ncomfy.x = 1\nlocalStorage.setItem(KEY, 1)\napi.x = 1",
        "web/b.js": "export * from './c.js'; export const KEY = 'theme', api = {}",
        "web/c.js": "export * from './b.js'; export { app as comfy } from '../../scripts/app.js'",
    }
    assert places(check(tmp_path, files)) == [
        ("shared-object-monkeypatch", "web/a.js:2"),
        ("unprefixed-storage-key", "web/a.js:3"),
    ]


@pytest.mark.parametrize(
    ("pyproject", "namespace", "name", "severities"),
    [
        ('[project]\nname = "x"\n[tool.comfy]\nDisplayName = "My Pack 2"', "mypack2", "my-pack-2.a", []),
        ('[tool.comfy]\nDisplayName = "ComfyUI-Acme"', "comfyuiacme", "Acme.a", []),
        ('[project]\nname = "acme-comfy"', "acmecomfy", "acme:a", []),
        ('[project]\nname = "acme-comfy"', "acmecomfy", "Comfy.a", ["warning"]),
        ('[project]\nname = "ComfyUI-Acme"\n[tool.comfy]\nDisplayName = "工具"', "acme", "folder.a", ["warning"]),
        ("", "folder", "folder.a", []),
        ("", "folder", "other.a", ["note"]),
    ],
)
def test_namespaces(tmp_path: Path, pyproject: str, namespace: str, name: str, severities: list[str]) -> None:
    report = check(tmp_path, {"pyproject.toml": pyproject, "web/a.js": f"app.registerExtension({{name: '{name}'}})"})
    assert report.document()["namespaces"] == [namespace]
    assert report.document()["namespaces_declared"] is bool(pyproject)
    assert [one.severity for one in report.findings] == severities


def test_unknown_node_ids_keep_the_hook_rule_silent(tmp_path: Path) -> None:
    assert check(tmp_path, {"web/a.js": "nodeData.name === 'KSampler'"}).findings == []


def test_the_document(tmp_path: Path) -> None:
    message = "Writes to `window.cache`, a global that every pack shares."
    assert check(tmp_path, {"web/a.js": WRITE}).document() == {
        "web_dir": "web",
        "namespaces": ["folder"],
        "namespaces_declared": False,
        "summary": {"errors": 0, "warnings": 1},
        "findings": [{"level": "warn", "rule": "global-write", "file": "web/a.js", "line": 1, "message": message}],
    }


@pytest.mark.parametrize(("start", "newline"), [("", "\n"), ("\ufeff", "\r\n"), ("/* 日本語 🎨 */", "\r")])
def test_encodings_give_the_same_lines(tmp_path: Path, start: str, newline: str) -> None:
    script = start + newline.join(["const é = window", "// ü", "é.cache = 1"])
    assert places(check(tmp_path, {"web/a.js": script})) == [("global-write", "web/a.js:3")]


def test_a_syntax_error_is_a_note_and_the_rest_is_checked(tmp_path: Path) -> None:
    report = check(tmp_path, {"web/a.js": f"{WRITE};\nfunction f() {{ let = = 1 }}"})
    assert [(one.code, one.severity, one.line) for one in report.findings] == [
        ("global-write", "warning", 1),
        ("js-unparsed", "note", 2),
    ]


@pytest.mark.parametrize("script", ["", "f()\nin_slot.label = 1", "import {b} from './b.js'\n\n(function () {})()"])
def test_valid_scripts_that_trip_the_grammar_parse(tmp_path: Path, script: str) -> None:
    assert check(tmp_path, {"web/a.js": script}).findings == []


def test_a_minified_script_gives_one_finding_for_each_rule(tmp_path: Path) -> None:
    writes = "window.a=1;window.b=1;window.c=1;"
    image = f"const image = '{'A' * 50_000}';\n"
    report = check(tmp_path, {"web/bundle.js": writes + "f(a,b);" * 200, "web/plain.js": image + writes})
    assert [one.file for one in report.findings] == ["web/bundle.js", *["web/plain.js"] * 3]
    assert "2 more" in report.findings[0].message
    assert "window.c" in (report.findings[0].detail or "")


@pytest.mark.parametrize(
    "script",
    [
        pytest.param("x = " + "[(" * 10_000 + ")]".join(["1"] + [""] * 10_000), id="brackets"),
        pytest.param("(a) => { b.c = a; " * 5_000 + "}" * 5_000, id="scopes"),
        pytest.param("a" + ".b" * 20_000 + " = 1", id="members"),
        pytest.param("localStorage.setItem(" + "a + " * 20_000 + "a)", id="sum"),
        pytest.param(
            "const a0 = '';" + "".join(f"const a{n + 1} = a{n} + a{n};" for n in range(99)) + "import(a99)",
            id="doubling",
        ),
    ],
)
def test_deep_scripts_are_read_to_the_end(tmp_path: Path, script: str) -> None:
    assert places(check(tmp_path, {"web/a.js": f"{script};\n{WRITE}"})) == [("global-write", "web/a.js:2")]


@pytest.mark.parametrize(
    ("path", "script", "legacy"),
    [
        ("web/a.js", "import { $el } from '../../scripts/ui.js'", True),
        ("web/lib/a.js", "export * from '../../../scripts/ui/components/button.js'", True),
        ("web/a.js", "await import(`/scripts/ui.js?v=1`)", True),
        ("web/a.js", "import '../core/widgetInputs.js'", True),
        ("web/a.js", "import(`/extensions/core/${name}.js`)", True),
        ("web/a.js", "import './scripts/ui.js'", False),
        ("web/lib/a.js", "import '../../scripts/ui.js'; import '../core/a.js'", False),
        ("web/a.js", "import '/scripts/uikit.js'; import 'https://example.com/scripts/ui.js'", False),
        ("web/a.js", "// import '/scripts/ui.js'\nlog('/scripts/ui.js')", False),
        ("web/unused.mjs", "import '/scripts/ui.js'", False),
    ],
)
def test_legacy_imports(tmp_path: Path, path: str, script: str, legacy: bool) -> None:
    assert len(legacy_imports(pack(tmp_path, {path: script}), "web")) == legacy


def test_legacy_imports_are_one_warning(tmp_path: Path) -> None:
    files = {"web/a.js": "import './b.mjs'\nimport '/scripts/ui.js'", "web/b.mjs": "import '../core/clipspace.js'"}
    (one,) = legacy_imports(pack(tmp_path, files), "./web")
    assert (one.code, one.severity, one.place) == ("frontend-api-deprecated", "warning", "web/a.js:2")
    assert "2 legacy imports" in one.message
    assert one.detail == "web/b.mjs:1: extensions/core/clipspace.js"
