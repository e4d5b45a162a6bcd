// Everything that the driver does in the page. It runs before the frontend's own code.
(() => {
  if (window !== window.top) return;
  const STARTUP_GRACE_MS = 10000;
  const PREVIEW_MS = 5000;
  const MARGIN = 0.8; // Of the canvas, which the frontend's bars lie over.
  const LARGEST_SCALE = 1.5;
  localStorage.setItem("vueNodesBannerDismissed", "true");

  const nextFrame = () => new Promise((resolve) => requestAnimationFrame(resolve));
  const rootGraph = () => window.app.rootGraph ?? window.app.graph;
  const describe = (error) => (error instanceof Error ? (error.stack ?? error.message) : String(error));

  async function until(condition, ms = Infinity) {
    const deadline = performance.now() + ms;
    while (!condition() && performance.now() < deadline) await new Promise((resolve) => setTimeout(resolve, 20));
  }

  // Runs `work` with one method of `owner` wrapped.
  async function watching(owner, name, wrap, work) {
    const own = Object.hasOwn(owner, name);
    const original = owner[name];
    owner[name] = wrap(original.bind(owner));
    try {
      return await work();
    } finally {
      if (own) owner[name] = original;
      else delete owner[name];
    }
  }

  async function ready(scripts, css) {
    await until(() => window.app?.canvas);
    // `window.app` appears before the start-up workflow loads, which would replace one of ours.
    await until(() => window.app.extensionManager?.workflow?.activeWorkflow && rootGraph().nodes.length, STARTUP_GRACE_MS);
    await until(() => !window.app.extensionManager?.spinner, STARTUP_GRACE_MS);
    document.head.append(Object.assign(document.createElement("style"), { textContent: css }));
    // Frontends report a script that fails to load in different ways, but importing it again fails the same way.
    const failures = [];
    for (const script of scripts) {
      await import(script).catch((error) => failures.push({ script, error: describe(error) }));
    }
    return failures;
  }

  const everyNode = () => [rootGraph(), ...(rootGraph().subgraphs?.values() ?? [])].flatMap((graph) => graph.nodes);

  // The frontend puts a placeholder where a node's constructor throws, and logs the error with no word of the node.
  function unbuiltTypes() {
    const stacks = {};
    for (const type of new Set(everyNode().map((node) => node.last_serialization?.type))) {
      try {
        if (type in window.LiteGraph.registered_node_types) new window.LiteGraph.registered_node_types[type](type);
      } catch (error) {
        stacks[type] = describe(error);
      }
    }
    return stacks;
  }

  function missingTypes(data, shape) {
    const graphs = [data];
    for (const graph of graphs) graphs.push(...(graph.definitions?.subgraphs ?? []));
    const subgraphs = new Set(graphs.slice(1).map((graph) => graph.id));
    const types =
      shape === "api"
        ? Object.values(data).map((node) => node?.class_type)
        : everyNode()
            // As loaded, since the frontend renames some; and a muted or bypassed node never reaches the server.
            .filter((node) => node.mode !== 2 && node.mode !== 4)
            .map((node) => node.last_serialization?.type ?? node.type);
    const known = (type) => type in window.LiteGraph.registered_node_types || subgraphs.has(type);
    return [...new Set(types.filter((type) => typeof type === "string" && !known(type)))];
  }

  async function closeOtherTabs() {
    const store = window.app.extensionManager?.workflow;
    for (const tab of [...(store?.openWorkflows ?? [])]) {
      if (tab.path !== store.activeWorkflow?.path) await store.closeWorkflow(tab);
    }
  }

  // The frontend shows a dialog for what goes wrong while it builds a graph, and then reports success.
  async function loadGraph(data, name) {
    let failure = null;
    const noting = (configure) =>
      function (...args) {
        try {
          return configure(...args);
        } catch (error) {
          failure = error;
          throw error;
        }
      };
    const quiet = { showMissingNodesDialog: false, showMissingModelsDialog: false, silentAssetErrors: true };
    // Under the name of the open tab, the frontend would bring back that tab's outputs.
    const open = window.app.extensionManager?.workflow?.activeWorkflow?.filename;
    const tab = open === name ? `${name} ` : name;
    await watching(rootGraph(), "configure", noting, () => window.app.loadGraphData(data, true, false, tab, quiet));
    if (failure) throw failure;
  }

  // A seed's control moves it on around each queueing. It stays as saved, so that the PNG is the author's workflow.
  function holdSeeds() {
    for (const widget of everyNode().flatMap((node) => node.widgets ?? [])) {
      const choices = widget.options?.values;
      if (Array.isArray(choices) && choices.includes("fixed") && choices.includes("randomize")) {
        widget.beforeQueued = widget.afterQueued = undefined;
      }
    }
  }

  // Queues, with `send` in the place of the request to /prompt. Says whether the frontend made one.
  async function queueing(post, send, seed) {
    let sent = false;
    let state = seed >>> 0;
    const seeded = () => () => (state = (Math.imul(state, 1664525) + 1013904223) >>> 0) / 2 ** 32;
    const diverted = (fetchApi) => async (route, options) => {
      if (route !== "/prompt" || options?.method !== "POST") return fetchApi(route, options);
      const response = await send(options, () => fetchApi(route, options));
      sent = true;
      return response;
    };
    await watching(Math, "random", seeded, () =>
      watching(window.app.api, "fetchApi", diverted, async () => {
        await post();
        // A script's wrapper around queuePrompt may not wait for the real one.
        await until(() => sent, STARTUP_GRACE_MS);
        await until(() => !window.app.processingQueue, STARTUP_GRACE_MS);
      }),
    );
    return sent;
  }

  // Some scripts add links and values only while a workflow is being queued, so graphToPrompt alone won't do.
  async function promptAsQueued(seed) {
    let prompt;
    const keep = (options) => {
      ({ prompt } = JSON.parse(options.body));
      return Response.json({ node_errors: {} });
    };
    // If nothing was posted, the frontend has caught an error, and this throws it again.
    return (await queueing(() => window.app.queuePrompt(0), keep, seed)) ? prompt : (await window.app.graphToPrompt()).output;
  }

  async function load(data, shape, name, { refresh_choices, convert, seed }) {
    const app = window.app;
    try {
      if (refresh_choices) await app.refreshComboInNodes();
      if (shape === "api") {
        const missing = missingTypes(data, shape);
        // Some frontends load nothing if a type is missing, which would leave the last workflow in the picture.
        app.clean();
        rootGraph().clear();
        if (!missing.length) await app.loadApiJson(structuredClone(data), name);
        await closeOtherTabs();
        return { missing, prompt: data, graph: rootGraph().serialize() };
      }
      await loadGraph(data, name);
      await closeOtherTabs();
      const missing = missingTypes(data, shape);
      const unbuilt = unbuiltTypes();
      if (missing.length || Object.keys(unbuilt).length) return { missing, unbuilt, graph: data };
      holdSeeds();
      const graph = rootGraph().serialize();
      return { prompt: convert ? await promptAsQueued(seed) : {}, graph };
    } catch (error) {
      return { error: describe(error), missing: missingTypes(data, shape), graph: shape === "api" ? {} : data };
    }
  }

  function widgetValues() {
    const values = new Map();
    for (const node of rootGraph().nodes) {
      const inputs = node.constructor.nodeData?.input ?? {};
      for (const widget of node.widgets ?? []) {
        const isInput = widget.name in { ...inputs.required, ...inputs.optional };
        if (isInput && (widget.value === null || typeof widget.value !== "object")) {
          values.set(`${node.id}/${widget.name}`, [node.type, widget.name, JSON.stringify(widget.value ?? null)]);
        }
      }
    }
    return values;
  }

  async function saveAndReload(name) {
    await nextFrame();
    const before = widgetValues();
    await loadGraph(JSON.parse(JSON.stringify(rootGraph().serialize())), name);
    await closeOtherTabs();
    await nextFrame();
    const after = widgetValues();
    return [...before]
      .filter(([key, [, , value]]) => after.has(key) && after.get(key)[2] !== value)
      .map(([key, [node, widget, value]]) => ({ node, widget, before: value, after: after.get(key)[2] }));
  }

  function fit() {
    const graph = window.app.canvas.graph;
    const title = window.LiteGraph.NODE_TITLE_HEIGHT;
    const boxes = [...graph.nodes, ...(graph.groups ?? [])]
      .map(({ pos, size }) => [pos[0], pos[1] - title, pos[0] + size[0], pos[1] + size[1]])
      .filter((box) => box.every(Number.isFinite));
    if (!boxes.length) return;
    const [left, top] = [0, 1].map((side) => Math.min(...boxes.map((box) => box[side])));
    const [right, bottom] = [2, 3].map((side) => Math.max(...boxes.map((box) => box[side])));
    const { ds, canvas } = window.app.canvas;
    const [width, height] = [canvas.clientWidth, canvas.clientHeight];
    ds.scale = Math.min((MARGIN * width) / (right - left), (MARGIN * height) / (bottom - top), LARGEST_SCALE);
    ds.offset[0] = width / ds.scale / 2 - (left + right) / 2;
    ds.offset[1] = height / ds.scale / 2 - (top + bottom) / 2;
  }

  // Drawing a node is what makes it fetch its preview, and a preview makes the node grow.
  async function settle() {
    const draw = () => {
      try {
        fit();
        window.app.canvas.draw(true, true);
      } catch (error) {
        reportError(error); // As in the frontend's own loop. Its stack then decides whose fault it is.
      }
    };
    const loading = () =>
      window.app.canvas.graph.nodes.some((node) => node.isLoading || node.imgs?.some((image) => image.complete === false)) ||
      [...document.querySelectorAll(".dom-widget video")].some((video) => video.networkState === video.NETWORK_LOADING && video.readyState < 2);
    draw();
    await until(() => !loading(), PREVIEW_MS);
    draw();
    draw();
    await nextFrame();
    return null;
  }

  async function queue(exact, seed) {
    const { app } = window;
    let answer = null;
    const noting = async (_, send) => {
      const response = await send();
      answer = { status: response.status, body: await response.clone().json().catch(() => ({})) };
      return response;
    };
    const post = () => (exact ? app.api.queuePrompt(0, { output: exact, workflow: rootGraph().serialize() }) : app.queuePrompt(0));
    try {
      await until(() => app.api.clientId && app.api.socket?.readyState === WebSocket.OPEN, STARTUP_GRACE_MS);
      await queueing(post, noting, seed);
    } catch (error) {
      return answer ?? { error: describe(error) };
    }
    return answer ?? { error: "the frontend posted no prompt" };
  }

  const functions = { ready, load, saveAndReload, settle, queue };
  window.__comfyTest = {
    call: async (name, args) => JSON.stringify(await functions[name](...JSON.parse(args))),
    functions,
    parts: { rootGraph, nextFrame, describe, loadGraph, closeOtherTabs, widgetValues },
  };
})();
