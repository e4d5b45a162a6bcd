// The page's side of a scenario's `site.canvas`. A name that does not exist is answered with the names that do.
(() => {
  if (window !== window.top) return;
  const { functions, parts } = window.__comfyTest;
  const { GRACE_MS, until, watching, isHidden, clearCanvas, addNode, setWidget, command, recordChange, countingTasks, idle } = parts;
  const ENDINGS = ["execution_success", "execution_error", "execution_interrupted"];
  const GAP = 60;
  const endedPrompts = new Set();

  class UnknownName extends Error {
    constructor(kind, name, known) {
      super(name);
      this.unknown = { kind, name: String(name), known: known.map(String) };
    }
  }

  const graph = () => window.app.canvas.graph;
  const summaryOf = (node) => ({ id: String(node.id), type: node.type, title: node.title });

  function named(kind, name, every, namesOf) {
    const found = every.find((each) => namesOf(each).includes(name));
    if (found) return found;
    throw new UnknownName(kind, name, every.map((each) => namesOf(each)[0]));
  }

  const nodeOf = (id) => named("node id", id, graph().nodes, (node) => [String(node.id)]);
  const labelsOf = (each) => [each.name, each.label, each.localized_name];
  const widgetOf = (node, name) => named(`widget of ${node.type}`, name, node.widgets ?? [], labelsOf);

  function slotsOf(node, side, name) {
    const slots = node[`${side}s`] ?? [];
    return name === null ? slots : [named(`${side} of ${node.type}`, name, slots, labelsOf)];
  }

  function connect(sourceId, targetId, outputName, inputName) {
    const [source, target] = [sourceId, targetId].map(nodeOf);
    const [outputs, inputs] = [slotsOf(source, "output", outputName), slotsOf(target, "input", inputName)];
    // A socket comes before a widget, and an input that is named may have its link replaced.
    const free = inputs.filter((input) => inputName !== null || !target.isInputConnected(target.inputs.indexOf(input)));
    for (const input of free.sort((one, other) => Boolean(one.widget) - Boolean(other.widget))) {
      const output = outputs.find((each) => window.LiteGraph.isValidConnection(each.type, input.type));
      if (output && source.connect(source.outputs.indexOf(output), target, target.inputs.indexOf(input))) return null;
    }
    const listed = (slots) => slots.map((slot) => `${slot.name} (${slot.type})`).join(", ") || "none";
    return `No output of ${source.type} fits a free input of ${target.type}. Outputs: ${listed(outputs)}. Inputs: ${listed(inputs)}.`;
  }

  function elementOf(node, widget) {
    if (!window.LiteGraph.vueNodesMode) return widget.element;
    const rows = [...document.querySelectorAll(`[data-node-id="${node.id}"] .lg-node-widget`)];
    const shown = node.widgets.filter((each) => !each.hidden && !each.options?.hidden && !each.options?.canvasOnly);
    const row = rows.find((each) => each.innerText.split("\n").includes(widget.label ?? widget.name)) ?? rows[shown.indexOf(widget)];
    return widget.element?.isConnected ? widget.element : (row?.querySelector("textarea, input, [role=switch], [role=combobox]") ?? row?.querySelector("button, canvas") ?? row);
  }

  // Brings a widget to the middle of the screen, and returns the point at which a user would click it.
  async function pointOf(id, name) {
    const node = nodeOf(id);
    const widget = widgetOf(node, name);
    const { canvas } = window.app;
    const place = () => [node.pos[0] + node.size[0] / 2, node.pos[1] + (widget.last_y ?? widget.y ?? 0) + Math.min(widget.computedHeight ?? 20, 200) / 2];
    canvas.ds.scale = 1;
    canvas.ds.offset = [canvas.canvas.clientWidth / 2 - place()[0], canvas.canvas.clientHeight / 2 - place()[1]];
    canvas.bringToFront(node);
    canvas.draw(true, true);
    await idle();
    if (node.flags.collapsed || isHidden(widget)) return null;
    const box = elementOf(node, widget)?.getBoundingClientRect();
    if (box || window.LiteGraph.vueNodesMode) return box?.width ? [box.x + box.width / 2, box.y + box.height / 2] : null;
    const { x, y } = canvas.canvas.getBoundingClientRect();
    return [x + (place()[0] + canvas.ds.offset[0]) * canvas.ds.scale, y + (place()[1] + canvas.ds.offset[1]) * canvas.ds.scale];
  }

  const knownSetting = (id) => named("setting", id, Object.keys(window.app.extensionManager.setting.settings), (each) => [each]);

  const actions = {
    clear: () => clearCanvas("Unsaved Workflow"),
    add(type, pos) {
      named("node type", type, Object.keys(window.LiteGraph.registered_node_types), (each) => [each]);
      const right = Math.max(200, ...graph().nodes.map((node) => node.pos[0] + node.size[0] + GAP));
      return summaryOf(addNode(type, pos ?? [right, 200]));
    },
    remove: (id) => graph().remove(nodeOf(id)),
    nodes: () => graph().nodes.map(summaryOf),
    connect,
    widgets: (id) => Object.fromEntries((nodeOf(id).widgets ?? []).map((widget) => [widget.name, widget.value ?? null])),
    get: (id, name) => widgetOf(nodeOf(id), name).value,
    set(id, name, value) {
      const widget = widgetOf(nodeOf(id), name);
      if (Array.isArray(widget.options?.values) && !widget.options.values.includes(value)) {
        throw new UnknownName(`choice of ${name}`, value, widget.options.values);
      }
      setWidget(nodeOf(id), widget, value);
    },
    pointOf,
    wait: () => null,
    setting: (id) => window.app.extensionManager.setting.get(knownSetting(id)),
    // The site does not get the change, because it would outlast the attempt, and the site may be the user's own.
    setSetting(id, value) {
      const unsent = (fetch) => (url, options) =>
        /\/settings(\/|$)/.test(url) && options?.method === "POST" ? Promise.resolve(new Response()) : fetch(url, options);
      return watching(window, "fetch", unsent, () => window.app.extensionManager.setting.set(knownSetting(id), value));
    },
    async command(id) {
      await command(named("command", id, window.app.extensionManager.command.commands, (each) => [each.id]).id);
    },
    watchPrompts() {
      for (const type of ENDINGS) window.app.api.addEventListener(type, noteEnd);
    },
    async waitForResults(promptId) {
      await until(() => endedPrompts.has(promptId), GRACE_MS);
      await idle();
      await functions.settle();
    },
  };

  function noteEnd({ detail }) {
    endedPrompts.add(detail.prompt_id);
  }

  functions.act = (name, ...values) =>
    countingTasks(async () => {
      try {
        const value = (await actions[name](...values)) ?? null;
        if (["nodes", "widgets", "get", "setting", "watchPrompts"].includes(name)) return { value };
        await idle();
        recordChange();
        return { value };
      } catch (error) {
        return error.unknown ? { unknown: error.unknown } : { error: parts.describe(error) };
      }
    });
})();
