// Measures what a node shows under the renderer that is in use: the canvas, or Nodes 2.0.
(() => {
  if (window !== window.top) return;
  const { functions, parts } = window.__comfyTest;
  const { isHidden, inputsOf, clearCanvas, addNode, countingTasks, idle } = parts;
  const SETTING = "Comfy.VueNodes.Enabled";
  const BORDER = 4;
  const HOOKS = ["onDrawBackground", "onDrawForeground"];

  // Returns how many pixels of the node's body its drawing hooks paint. A border, or a badge in the title bar, is not counted.
  function paintedPixels(node) {
    const [width, height] = [...node.size].map((side) => Math.min(2000, Math.max(1, Math.ceil(side))));
    const canvas = Object.assign(document.createElement("canvas"), { width, height });
    const context = canvas.getContext("2d", { willReadFrequently: true });
    try {
      for (const hook of HOOKS) node[hook]?.(context, window.app.canvas, canvas);
    } catch {
      return 0; // If the frontend calls the hook, it throws there too.
    }
    return new Uint32Array(context.getImageData(BORDER, BORDER, Math.max(1, width - 2 * BORDER), Math.max(1, height - 2 * BORDER)).data.buffer).filter(Boolean).length;
  }

  // Newer frontends name each widget's row, and fill the rows in later. Older ones show only a label or a placeholder.
  function namesShownIn(element) {
    const rows = [...element.querySelectorAll("[data-widget-name]")];
    if (rows.length) return rows.filter((row) => getComputedStyle(row).display !== "none").map((row) => row.dataset.widgetName);
    const visible = [...element.querySelectorAll("*")].filter((each) => !each.childElementCount && each.checkVisibility());
    return visible.flatMap((each) => [each.textContent.trim(), each.getAttribute("placeholder")]).filter(Boolean);
  }

  let scriptsText;

  // Fetches the text of the packs' scripts, which holds the text of each function that they define.
  async function readScripts() {
    const { api } = window.app;
    const textOf = async (path) => (await fetch(api.fileURL(path))).text();
    scriptsText ??= (await Promise.all((await api.getExtensions()).filter((path) => !path.startsWith("/extensions/core/")).map(textOf))).join("\n");
  }

  // A bound function hides its text, so one that the node itself has is taken to be a script's.
  function isScripted(node) {
    const widgets = node.widgets ?? [];
    const holders = [node, Object.getPrototypeOf(node), node.constructor, ...widgets, ...widgets.map((each) => each.options ?? {})];
    if (widgets.some((widget) => widget.element && !(widget.name in inputsOf(node)))) return true;
    return holders.some((holder) =>
      Object.values(Object.getOwnPropertyDescriptors(holder))
        .flatMap(({ value, get, set }) => [value, get, set])
        .filter((each) => typeof each === "function")
        .some((each) => scriptsText.includes(String(each)) || (holder === node && each.name.startsWith("bound "))),
    );
  }

  // The canvas still draws a widget of which a script has only changed the type.
  const isHiddenOnCanvas = (widget) => isHidden({ hidden: widget.hidden, computeSize: widget.computeSize?.bind(widget) });

  const buttonsOf = (node) =>
    (node?.widgets ?? []).filter((widget) => widget.type === "button" && widget.name !== "upload" && !widget.disabled && !isHidden(widget));

  function lookOf(node) {
    const widgets = (node.widgets ?? []).filter((widget) => widget.name in inputsOf(node));
    const look = { painted: paintedPixels(node), widgets: node.widgets?.length ?? 0, has_buttons: buttonsOf(node).length > 0 };
    if (!window.LiteGraph.vueNodesMode) return { ...look, is_scripted: isScripted(node), hidden: widgets.filter(isHiddenOnCanvas).map((widget) => widget.name) };
    const body = document.querySelector(`[data-node-id="${node.id}"] .lg-node-widgets`);
    const shown = body ? namesShownIn(body) : [];
    return { ...look, hidden: widgets.filter((widget) => !shown.includes(widget.name) && !shown.includes(widget.label)).map((widget) => widget.name) };
  }

  // Some frontends find no view of their own under a path prefix, and stay blank. The scripts are tested all the same.
  functions.showGraphView = async () => {
    const routerOf = () => document.querySelector("#vue-app")?.__vue_app__?.config.globalProperties.$router;
    await parts.until(() => routerOf() || window.app?.canvas);
    await routerOf()?.isReady();
    if (routerOf()?.currentRoute.value.matched.length === 0) {
      const { href } = location;
      await routerOf().replace("/");
      history.replaceState(history.state, "", href);
    }
    return null;
  };

  functions.usesNodes2 = () => Boolean(window.LiteGraph.vueNodesMode);

  // Shows one node alone, under the given renderer.
  functions.showNode = ({ node, nodes2 }) =>
    countingTasks(async () => {
      await clearCanvas();
      await window.app.extensionManager.setting.set(SETTING, nodes2);
      await idle();
      addNode(node, [0, 0]);
      await idle();
      return null;
    });

  Object.assign(parts, { readScripts, buttonsOf, lookOf });
})();
