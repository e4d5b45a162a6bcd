"""For each rule: scripts that break it, and look-alikes that break no rule."""

from pathlib import Path

import pytest

from comfy_test.analysis.javascript import check_javascript
from comfy_test.analysis.javascript.rules import RULES
from comfy_test.analysis.source import PackSource

IMPORTS = 'import { app } from "../../scripts/app.js"; import { api as server } from "/scripts/api.js";\n'
STYLE = 'const s = document.createElement("style"); '
HOOK = 'app.registerExtension({name: "acme.x", beforeRegisterNodeDef(kind, def, comfy) { %s }})'

FAULTS = {
    "global-write": [
        "window.cache = {}",
        'globalThis["cache"] ??= {}',
        "self.count++",
        "delete window.cache",
        "const w = window, v = w; v.cache = 1",
        "const g = typeof window === 'undefined' ? global : window; g.cache = 1",
        "(function (root) { root.cache = 1 })(window)",
        "Object.assign(window, { cache })",
        "Object.defineProperty(window, 'cache', {})",
        "[window.cache] = list",
        "fetch = wrapped",
        "{ let window = {} } window.cache = 1",
    ],
    "shared-document-write": [
        "document.cookie = 'a=1'",
        "const { document: d } = window; d.adoptedStyleSheets = [sheet]",
        "document.adoptedStyleSheets.push(sheet)",
    ],
    "shared-object-monkeypatch": [
        "app.queuePrompt = f",
        "server.fetchApi = f",
        "LGraphCanvas.prototype.draw = f",
        "const { prototype } = window.LiteGraph.LGraphNode; prototype.draw = f",
        "const { api } = window.comfyAPI.api; api.fetchApi = f",
        "import * as widgets from '../../scripts/widgets.js'; widgets.ComfyWidgets.STRING = f",
        "Array.prototype.last = f",
        "HTMLCanvasElement.prototype.getContext = f",
        "class A { constructor() { this.app = app } patch() { this.app.clean = f } }",
        HOOK % "comfy.clean = f",
    ],
    "document-level-listener": [
        "document.addEventListener('keydown', f)",
        "const d = window.document; d?.addEventListener(name, f)",
        "document.onpaste = f",
    ],
    "shared-dom-injection": [
        "document.body.appendChild(panel)",
        "const { body } = document; body.append(a, b)",
        "document.querySelector('.comfy-menu').prepend(button)",
        "$el('div', { parent: document.body })",
        "document.body.innerHTML += '<p>'",
    ],
    "unguarded-message-listener": [
        "window.addEventListener('message', (e) => use(e.data))",
        "addEventListener('message', ({ data }) => use(data.source, 'origin'))",
        "function on(e) { /* e.origin */ use(e.data.source) } window.addEventListener('message', on)",
        "function on(e) { on(e) } window.addEventListener('message', on)",
        "window.addEventListener('message', elsewhere)",
    ],
    "foreign-node-hook": [
        "if (nodeData?.name === 'KSampler') f()",
        "const ID = 'KSampler'; if (ID != node.comfyClass) f()",
        "switch (node.comfyClass) { case 'AcmeBlur': case 'KSampler': f() }",
        "const ids = new Set(['AcmeBlur', 'KSampler']); ids.has(nodeType.name)",
        "function f(nodeName) { return nodeName === 'KSampler' }",
        "nodeData.name.startsWith('Other')",
        "app.registerExtension({name: 'acme.x', nodeCreated(n) { if (n.comfyClass === 'KSampler') f(n) }})",
        "function patch(n) { if (n.comfyClass === 'KSampler') n.onExecuted = f }",
        "for (const n of app.graph._nodes) if (n.comfyClass === 'KSampler') n.addWidget('button')",
        HOOK % "const { name } = def; if (name === 'KSampler') f()",
    ],
    "unnamespaced-extension": [
        "app.registerExtension({ name: 'Other.Thing' })",
        "const name = 'acmeish', ext = { name }; app.registerExtension(ext)",
        "app.registerExtension({ name: `other.${x}` })",
    ],
    "unnamespaced-custom-element": ["customElements.define('color-picker', Picker)"],
    "unprefixed-message-type": [
        "frame.contentWindow.postMessage({ type: 'ready' }, '*')",
        "parent.postMessage({ type: 'ready' }, '*')",
    ],
    "unprefixed-storage-key": [
        "localStorage.setItem('theme', 1)",
        "window.sessionStorage.theme = 1",
        "localStorage['theme.' + x] = 1",
    ],
    "unprefixed-broadcast-channel": ["new BroadcastChannel('sync')", "new window.BroadcastChannel(`sync`)"],
    "global-css": [
        STYLE + "s.textContent = '.acme-a, button { top: 0 }'",
        STYLE + "s.append(document.createTextNode('@media print { .menu { top: 0 } }'))",
        STYLE + "s.sheet.insertRule('div:not(.acme-a) { top: 0 }')",
        "$el('style', { textContent: `* { top: ${top}px }`, parent: document.head })",
        "box.innerHTML = '<style>p { top: 0 }</style>'",
    ],
    "unresolvable-bare-import": ["import * as three from 'three'", "export * from 'lib/a.js'", "import('node:fs')"],
    "unscoped-css-injection": [
        STYLE + "s.textContent = await load()",
        STYLE + "s.textContent = `.${name} { top: 0 }`",
        STYLE + "s.textContent = `.acme-a { top: 0 } ${more}`",
    ],
}

LOOK_ALIKES = {
    "global-write": [
        "// window.cache = 1\nconst s = 'window.cache = 1', t = `window.cache = 1`",
        "function f(window) { window.cache = 1 }",
        "function f() { window.cache = 1; if (x) { var window } }",
        "function f() { const self = this; self.cache = 1 }",
        "for (const window of frames) window.cache = 1",
        "try { f() } catch ({ window }) { window.cache = 1 }",
        "let w = window; w = {}; w.cache = 1",
        "window.__THREE__ = 1; window.location = url; const width = window.innerWidth",
        "let a = b, b = a; a.cache = 1",
    ],
    "shared-document-write": ["const c = document.cookie; root.adoptedStyleSheets = [sheet]; jar.cookie = c"],
    "shared-object-monkeypatch": [
        "function f(app) { app.clean = g }",
        "const game = { setup(app) { app.clean = g } }",
        "import { api } from './elsewhere.js'; api.base = 1",
        "const node = app.graph.getNodeById(1); node.title = 'a'; app.graph.links[id].color = 'red'",
        "class Note extends LiteGraph.LGraphNode {} LiteGraph.registerNodeType('Memo', Note); Note.category = 'a'",
        "const copy = Object.assign({}, app.ui); copy.x = 1",
        HOOK % "kind.prototype.onExecuted = f",
    ],
    "document-level-listener": ["box.addEventListener('click', f); (document => document.addEventListener('a', f))"],
    "shared-dom-injection": [
        "const l = document.createElement('link'); l.rel = 'stylesheet'; document.body.appendChild(l)",
        "document.getElementsByTagName('head')[0].appendChild(made())",
        "$el('link', { parent: document.head, rel: 'stylesheet' })",
        "document.head.insertAdjacentHTML('beforeend', '<link rel=stylesheet href=a.css>')",
        "const box = document.createElement('div'); box.append(a)",
        "document.getElementById('acme-panel').append(a); document.querySelector('#acme-panel p').append(a)",
    ],
    "unguarded-message-listener": [
        "window.addEventListener('message', (e) => { if (e.source !== frame) return })",
        "window.addEventListener('message', ({ origin, data }) => use(origin, data))",
        "window.addEventListener('message', (e) => { const { source } = e })",
        "const ok = (m) => m.origin === here; window.addEventListener('message', (e) => ok(e) && f())",
        "class A { on(e) { e.origin } start() { window.addEventListener('message', this.on.bind(this)) } }",
        "socket.addEventListener('message', (e) => use(e.data)); worker.onmessage = f",
    ],
    "foreign-node-hook": [
        "nodeData.name === 'AcmeBlur' || nodeData.name.startsWith('Acme') || widget.name === 'seed'",
        "LiteGraph.registerNodeType('Memo', Memo); node.comfyClass === 'Memo'",
        "el.nodeName === 'INPUT' || el.nodeName === 'path' || el.nodeName === '#text'",
        "const from = app.graph.getNodeById(link.origin_id); if (from.comfyClass === 'LoadImage') f(from.widgets)",
        "function isLoader(node) { return ['LoadImage'].includes(node.comfyClass) }",
        "app.graph._nodes.find((n) => n.comfyClass?.startsWith('Load'))",
        "this.getInputNode(0)?.constructor.nodeData.name === 'LoadImage'",
        "nodeData.name === wanted || typeof node.comfyClass === 'string'",
    ],
    "unnamespaced-extension": [
        "for (const name of names) app.registerExtension({ name })",
        "app.registerExtension({ name: 'Acme' }); app.registerExtension({ name: 'Comfy.Acme.Blur' })",
        "editor.registerExtension({ name: 'other' })",
    ],
    "unnamespaced-custom-element": ["customElements.define('acme-picker', Picker); schema.define('color-picker')"],
    "unprefixed-message-type": ["parent.postMessage({ type: 'acme:ready' }); worker.postMessage({ type: 'ready' })"],
    "unprefixed-storage-key": [
        "const P = 'acme'; localStorage.setItem(`${P}.${key}`, 1); localStorage.setItem('ac' + rest, 1)",
        "localStorage.getItem('Comfy.Settings'); store.setItem('theme', 1)",
    ],
    "unprefixed-broadcast-channel": ["new BroadcastChannel('acme_sync'); new BroadcastChannel(name)"],
    "global-css": [
        STYLE + "s.textContent = '.dark .acme-a > p, [data-acme-x] { b { top: 0 } }'; document.head.append(s)",
        STYLE + "s.textContent = '/* p {} */ @keyframes k { from { top: 0 } } .acme-a { content: \"} p {\" }'",
        STYLE + "s.textContent = 'p { top: 0 }'; host.attachShadow({ mode: 'open' }).append(s)",
        "const p = document.createElement('pre'); p.textContent = 'p { top: 0 }'",
    ],
    "unresolvable-bare-import": ["import './a.js'; import('https://example.com/a.js'); import(url); load('three')"],
    "unscoped-css-injection": [STYLE + "const C = 'acme-a'; s.textContent = `.${C} { color: ${color}; }`"],
}


def found(root: Path, script: str) -> list[tuple[str, str, int | None]]:
    (root / "web").mkdir()
    (root / "web/a.js").write_text(IMPORTS + script, encoding="utf-8")
    source = PackSource(root, ["web/a.js"])
    report = check_javascript(source, pack_name="folder", namespaces=["acme"], node_ids=["AcmeBlur"])
    return [(one.code, one.severity, one.line) for one in report.findings]


@pytest.mark.parametrize(("code", "script"), [(code, one) for code, scripts in FAULTS.items() for one in scripts])
def test_a_fault_gives_its_rule_and_no_other(tmp_path: Path, code: str, script: str) -> None:
    assert found(tmp_path, script) == [(code, "warning", 2)]


@pytest.mark.parametrize("script", [one for scripts in LOOK_ALIKES.values() for one in scripts])
def test_a_look_alike_gives_nothing(tmp_path: Path, script: str) -> None:
    assert found(tmp_path, script) == []


def test_every_rule_has_both_kinds_of_case() -> None:
    assert {rule.code for rule in RULES} == set(FAULTS) == set(LOOK_ALIKES)
