// Queues the loaded workflow as the Run button does, so that the frontend shows its results.
(() => {
  if (window !== window.top) return;
  const { functions, parts } = window.__comfyTest;
  const { GRACE_MS, rootGraph, everyNode, describe, until, watching } = parts;
  let loadedNodes = null;
  let heldMessages = null;
  let isPaused = false;

  // The frontend drops the results of a job until it has read the response of /prompt, and a quick job ends before
  // that. So the job's messages are held until then. Only a listener that is added first can keep them from the
  // frontend's own listener.
  window.WebSocket = class WebSocket extends window.WebSocket {
    constructor(...args) {
      super(...args);
      this.addEventListener("message", (event) => {
        if (isPaused) event.stopImmediatePropagation();
        if (isPaused || !heldMessages || this !== window.app.api.socket) return;
        event.stopImmediatePropagation();
        heldMessages.push(() => this.dispatchEvent(new MessageEvent("message", { data: event.data })));
      });
    }
  };

  function releaseMessages() {
    const deliveries = heldMessages ?? [];
    heldMessages = null;
    for (const deliver of deliveries) deliver();
  }

  // A seed's control widget changes the seed each time the workflow is queued. This keeps the saved seed, so that the
  // screenshot holds the author's workflow.
  function holdSeeds() {
    for (const widget of everyNode().flatMap((node) => node.widgets ?? [])) {
      const choices = widget.options?.values;
      if (Array.isArray(choices) && choices.includes("fixed") && choices.includes("randomize")) {
        widget.beforeQueued = widget.afterQueued = undefined;
      }
    }
  }

  function readyToQueue() {
    holdSeeds();
    loadedNodes = [...rootGraph().nodes];
  }

  // A script may add or swap some nodes, but another workflow has none of these objects.
  const holdsLoadedGraph = () =>
    loadedNodes && (!loadedNodes.length || loadedNodes.some((node) => rootGraph().nodes.includes(node)));

  // Queues the workflow, and calls `send` instead of the request to /prompt. Returns whether the frontend made that
  // request.
  async function queueing(send, seed) {
    const { app } = window;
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
      watching(app.api, "fetchApi", diverted, async () => {
        await app.queuePrompt(0);
        // A script's wrapper around queuePrompt may not wait for the real one.
        await until(() => sent, GRACE_MS);
        await until(() => !(app.queueSubmission ?? app).processingQueue, GRACE_MS);
      }),
    );
    return sent;
  }

  // Some scripts add links and values only while a workflow is being queued, so graphToPrompt is not enough.
  async function promptAsQueued(seed) {
    let prompt;
    const keep = (options) => {
      ({ prompt } = JSON.parse(options.body));
      return Response.json({ node_errors: {} });
    };
    // If nothing was posted, the frontend has caught an error, and this throws it again.
    return (await queueing(keep, seed)) ? prompt : (await window.app.graphToPrompt()).output;
  }

  // A node that was exported from a subgraph has an id such as "7:1", which the canvas draws under another.
  function showOnDrawnNode({ detail }) {
    const id = String(detail.display_node ?? detail.node);
    if (id === parts.drawnId(id) || !rootGraph().getNodeById(parts.drawnId(id))) return;
    window.app.api.dispatchCustomEvent("executed", { ...detail, node: parts.drawnId(id), display_node: parts.drawnId(id) });
  }

  function noteFault({ detail }) {
    const id = String(detail.node_id);
    parts.faultyId = rootGraph().getNodeById(parts.drawnId(id)) ? parts.drawnId(id) : id.split(":")[0];
  }

  // `exact` is an API-format file, which is posted in place of the frontend's own conversion of the canvas.
  // With `onlyAsLoaded`, nothing is posted once another graph has taken the place of the one that was loaded.
  functions.queue = async (exact, seed, onlyAsLoaded) => {
    const { app } = window;
    let answer = null;
    const posting = async (_, send) => {
      if (onlyAsLoaded && !holdsLoadedGraph()) {
        answer = { error: "the canvas no longer holds the graph that was loaded from the file" };
        return Response.json({ node_errors: {} });
      }
      heldMessages ??= [];
      const response = await send();
      answer = { status: response.status, body: await response.clone().json().catch(() => ({})) };
      return response;
    };
    const asTheFile = () => async () => ({ output: structuredClone(exact), workflow: rootGraph().serialize() });
    const post = () => queueing(posting, seed);
    app.api[exact ? "addEventListener" : "removeEventListener"]("executed", showOnDrawnNode);
    app.api.addEventListener("execution_error", noteFault);
    try {
      await until(() => app.api.clientId && app.api.socket?.readyState === WebSocket.OPEN, GRACE_MS);
      await (exact ? watching(app, "graphToPrompt", asTheFile, post) : post());
    } catch (error) {
      return answer ?? { error: describe(error) };
    } finally {
      releaseMessages();
    }
    return answer ?? { error: "the frontend posted no prompt" };
  };

  // A paused page gets no messages, so it knows nothing of the prompts that the runner posts by itself.
  functions.pause = () => (isPaused = true);

  // Returns whether the page is connected. After a restart of ComfyUI, the frontend connects again by itself.
  functions.resume = async () => {
    const isConnected = () => window.app.api.socket?.readyState === WebSocket.OPEN;
    isPaused = false;
    await until(isConnected, GRACE_MS);
    return isConnected();
  };

  const forgetLoaded = () => (loadedNodes = parts.faultyId = null);
  Object.assign(parts, { readyToQueue, promptAsQueued, forgetLoaded });
})();
