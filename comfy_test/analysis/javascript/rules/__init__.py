"""The table of JavaScript rules. The documentation has a row for each rule."""

from comfy_test.analysis.javascript.rules import document, imports, messages, names, node_hooks, shared_objects, styles
from comfy_test.analysis.javascript.rules.rule import Rule

_OR_DECLARE = ", or add its prefix to `namespaces` under [test.javascript] in comfy-test.toml."

RULES = (
    Rule("global-write", shared_objects.global_writes, "Keep the value in a module, and import it where it is needed."),
    Rule(
        "shared-document-write",
        shared_objects.document_writes,
        "Keep data under a storage key that starts with `{namespace}.`, and adopt style sheets in a shadow root.",
    ),
    Rule(
        "shared-object-monkeypatch",
        shared_objects.monkeypatches,
        "Use a hook of `app.registerExtension` or a method of the object, or change only the pack's own nodes.",
    ),
    Rule(
        "document-level-listener",
        document.listeners,
        "Listen on the pack's own element; use `setPointerCapture` for a drag and `keybindings` for a key.",
    ),
    Rule(
        "shared-dom-injection",
        document.injections,
        "Put the element in a node with `addDOMWidget`, or in a sidebar tab, panel or dialog of the frontend.",
    ),
    Rule(
        "unguarded-message-listener",
        messages.unguarded_listeners,
        "Begin the handler with `if (event.source !== frame.contentWindow) return`.",
    ),
    Rule(
        "foreign-node-hook",
        node_hooks.foreign_hooks,
        "Match only the pack's own node ids; if the node was renamed or removed, update the name.",
    ),
    Rule(
        "unnamespaced-extension", names.extensions, "Start the name with `{namespace}.`" + _OR_DECLARE, about_names=True
    ),
    Rule(
        "unnamespaced-custom-element",
        names.custom_elements,
        "Start the name with `{namespace}-`" + _OR_DECLARE,
        about_names=True,
    ),
    Rule(
        "unprefixed-message-type",
        names.message_types,
        "Start the name with `{namespace}:`" + _OR_DECLARE,
        about_names=True,
    ),
    Rule(
        "unprefixed-storage-key",
        names.storage_keys,
        "Start the name with `{namespace}.`" + _OR_DECLARE,
        about_names=True,
    ),
    Rule(
        "unprefixed-broadcast-channel",
        names.broadcast_channels,
        "Start the name with `{namespace}:`" + _OR_DECLARE,
        about_names=True,
    ),
    Rule(
        "global-css",
        styles.global_selectors,
        "Give each selector a class that starts with `{namespace}-`" + _OR_DECLARE,
        about_names=True,
    ),
    Rule(
        "unresolvable-bare-import",
        imports.bare_imports,
        "Bundle the package, or ship it in the web folder and import it by a path that starts with `./`.",
    ),
    Rule(
        "unscoped-css-injection",
        styles.unreadable_css,
        "Write the CSS as a string literal, with `{namespace}-` starting each class name, or use a shadow root.",
    ),
)
