// An editing session: does to nodes what their users do, and records what throws and what is lost after each step.
(() => {
  if (window !== window.top) return;
  const { functions, parts } = window.__comfyTest;
  const { rootGraph, describe, until, loadGraph, closeOtherTabs, widgetValues, changesBetween } = parts;
  const { clearCanvas, addNode, command, recordChange, countingTasks, idle, during, intoSubgraph, openGraph } = parts;
  const { connect, edit, resize, unsavedSecrets, sentValues, stateOf, lossesBetween, growthOver } = parts;
  const COLUMNS = 6;
  const SPACING = 600;
  const BYPASSED = 4;
  const LATE_MS = 1000;
  const CONVERSION_MS = 3000;

  class GraphFailed extends Error {}

  class Session {
    constructor(types) {
      const known = types.filter((type) => type in window.LiteGraph.registered_node_types);
      this.results = new Map(known.map((node) => [node, { node, errors: {}, losses: [] }]));
      this.ids = new Map();
      this.edited = new Map();
      this.graph = rootGraph;
    }

    nodeOf(type) {
      const nodes = this.graph().nodes.filter((node) => node.type === type);
      return nodes.find((node) => node.id === this.ids.get(type)) ?? (this.graph() === rootGraph() ? undefined : nodes[0]);
    }

    attempt(type, step, work) {
      try {
        return during(type, step, work);
      } catch (error) {
        this.results.get(type).errors[step] ??= describe(error);
      }
    }

    each(step, work) {
      for (const [type, result] of this.results) {
        const node = this.nodeOf(type);
        if (node) this.attempt(type, step, () => work(node, result));
      }
    }

    // Runs a step on the whole graph. If it throws, the graph can't be trusted, so the session ends.
    async whole(step, work) {
      parts.doing = { step };
      try {
        await work();
        await idle();
        Object.assign(window.app.canvas.ds, { scale: this.results.size > COLUMNS ? 0.3 : 0.6, offset: [700, 200] });
        window.app.canvas.draw(true, true);
      } catch (error) {
        this.failure = { step, error: describe(error) };
        throw new GraphFailed();
      } finally {
        parts.doing = undefined;
      }
    }

    async everyNode(step, work) {
      this.each(step, work);
      await this.whole(step, () => {});
    }

    states(nodeOf = (type) => this.nodeOf(type)) {
      const present = [...this.results.keys()].filter(nodeOf);
      return new Map(present.map((type) => [type, stateOf(nodeOf(type), this.edited.get(type) ?? [])]));
    }

    // Runs a step that should keep the nodes as they are, and records what they lose by it.
    async keeping(step, work, copyOf) {
      const before = this.states();
      await work();
      const losses = () =>
        [...this.states(copyOf)].flatMap(([type, after]) =>
          Object.entries(lossesBetween(before.get(type) ?? after, after, Boolean(copyOf))).map(([kind, text]) => [type, { step, kind, text }]),
        );
      await until(() => !losses().length, LATE_MS);
      for (const [type, loss] of losses()) this.results.get(type).losses.push(loss);
    }

    async add(secrets) {
      parts.letNodesCleanUp();
      await clearCanvas().catch(() => {});
      if (!window.LiteGraph.vueNodesMode) await parts.readScripts();
      [...this.results.keys()].forEach((type, number) => {
        const pos = [(number % COLUMNS) * SPACING, Math.floor(number / COLUMNS) * SPACING];
        this.ids.set(type, this.attempt(type, "added", () => addNode(type, pos))?.id);
      });
      await this.whole("drawn", () => {});
      this.each("drawn", (node, result) => {
        result.values = sentValues(node);
        result.look = parts.lookOf(node);
        result.unsaved_secrets = unsavedSecrets(node, secrets[node.type] ?? []);
      });
    }

    async change() {
      const { canvas } = window.app;
      const sources = new Map();
      await this.everyNode("connected", (node) => connect(node, sources));
      await this.everyNode("edited", (node) => this.edited.set(node.type, edit(node)));
      await this.everyNode("resized", resize);
      this.each("right-clicked", (node) => canvas.getNodeMenuOptions(node));
      await this.keeping("collapsed, bypassed and restored", async () => {
        await this.everyNode("collapsed", (node) => node.collapse());
        this.each("expanded", (node) => node.collapse());
        await this.everyNode("bypassed", (node) => (node.mode = BYPASSED));
        await this.everyNode("enabled again", (node) => (node.mode = 0));
      });
    }

    async reload() {
      let saved;
      await this.whole("saved", () => (saved = JSON.stringify(rootGraph().serialize())));
      this.saved ??= JSON.parse(saved);
      await this.whole("loaded again", async () => {
        await loadGraph(JSON.parse(saved), "nodes");
        await closeOtherTabs();
      });
    }

    async saveAndLoad() {
      const before = widgetValues();
      await this.keeping("saved and loaded again", () => this.reload());
      const after = widgetValues();
      const isTested = ({ key, node }) => key.startsWith(`${this.ids.get(node)}/`);
      let changes = changesBetween(before, after).filter((change) => isTested(change) && !this.wasRelisted(change));
      if (changes.length) changes = await this.withoutDerived(changes, before, after);
      for (const result of this.results.values()) {
        result.changed = changes.filter((change) => change.node === result.node);
        result.losses = result.losses.filter(({ step, kind }) => kind !== "values" || !step.startsWith("saved"));
      }
    }

    // A script may fetch a list's entries, and then swap a placeholder that is no longer among them for one that is.
    wasRelisted({ node, widget: name, before }) {
      const widget = this.nodeOf(node)?.widgets?.find((one) => one.name === name);
      const entries = widget?.options?.values;
      return Array.isArray(entries) && entries.includes(widget.value) && !entries.includes(JSON.parse(before));
    }

    // Returns the changes that lose a user's value. A script may instead derive a value from other widgets. Such a value
    // is no other widget's, stays as it is over a further reload, and follows when the others are edited.
    async withoutDerived(changes, before, after) {
      const valueIn = (values, key) => values.get(key)?.[2];
      await this.reload();
      const settled = widgetValues();
      await this.everyNode("edited", edit);
      const edited = widgetValues();
      await this.reload();
      const last = widgetValues();
      const isAnothers = (values, key, value) =>
        [...values].some(([other, [, , its]]) => other !== key && other.split("/")[0] === key.split("/")[0] && its === value);
      return changes.filter(({ key }) => {
        const moved = isAnothers(before, key, valueIn(after, key)) && isAnothers(edited, key, valueIn(last, key));
        return moved || valueIn(settled, key) !== valueIn(after, key) || valueIn(last, key) === valueIn(after, key);
      });
    }

    async copyAndPaste() {
      const { canvas } = window.app;
      const copies = new Map();
      const paste = (node) => {
        const earlier = new Set(rootGraph().nodes);
        canvas.copyToClipboard([node]);
        canvas.pasteFromClipboard({ position: [node.pos[0] + 30, node.pos[1] + 30] });
        copies.set(node.type, rootGraph().nodes.find((each) => !earlier.has(each) && each.type === node.type));
      };
      // Some frontends tell every node of each paste, so the next paste waits for what the scripts have put off.
      const pasteEach = async (step) => {
        for (const type of this.results.keys()) {
          if (parts.isBusy()) await idle();
          if (this.nodeOf(type)) this.attempt(type, step, () => paste(this.nodeOf(type)));
        }
        await this.whole(step, () => {});
      };
      await this.keeping("copied and pasted", () => pasteEach("copied and pasted"), (type) => copies.get(type));
      // A paste that threw leaves the frontend in the middle of a change, in which it records no step to undo.
      window.app.extensionManager.workflow.activeWorkflow.changeTracker.changeCount = 0;
      await this.keeping("copied, and its copy is edited and removed", async () => {
        for (const [type, copy] of copies) if (copy) this.attempt(type, "edited", () => edit(copy));
        await idle();
        for (const [type, copy] of copies) if (copy) this.attempt(type, "removed", () => rootGraph().remove(copy));
        await this.whole("removed", () => canvas.deselectAll());
      });
    }

    // Undo, redo and a change of tabs each make the frontend build the whole graph again.
    async undoAndSwitchTabs() {
      const states = [this.states()];
      recordChange();
      rootGraph().add(new window.LiteGraph.LGraphGroup("A step to undo"));
      recordChange();
      for (const [step, id] of [["restored by Undo", "Comfy.Undo"], ["restored by Redo", "Comfy.Redo"]]) {
        await this.keeping(step, () => this.whole(step, () => command(id)));
      }
      states.push(this.states());
      const step = "shown again after a change of tabs";
      recordChange(); // Otherwise the tab would come back as it was before Redo built it.
      const tab = window.app.extensionManager.workflow.activeWorkflow;
      await this.keeping(step, async () => {
        await this.whole(step, () => command("Comfy.NewBlankWorkflow"));
        await this.whole(step, () => window.app.loadGraphData(JSON.parse(JSON.stringify(tab.activeState)), true, true, tab));
      });
      states.push(this.states());
      for (const [type, result] of this.results) {
        const text = states.every((each) => each.has(type)) && growthOver(states.map((each) => each.get(type)));
        if (text) result.losses.push({ step: "restored by Undo or by a change of tabs", kind: "growth", text });
      }
    }

    // Returns the names of the inputs that each node would be queued with, or nothing if a script is not ready for that.
    async queuedInputs() {
      const timeout = new Promise((resolve) => setTimeout(resolve, CONVERSION_MS));
      const prompt = await Promise.race([window.app.graphToPrompt().catch(() => {}), timeout]);
      return prompt && new Map(Object.values(prompt.output).map((each) => [each.class_type, Object.keys(each.inputs)]));
    }

    async moveIntoSubgraph() {
      const step = "moved into a subgraph";
      const outside = await this.queuedInputs();
      await this.keeping(step, () =>
        this.whole(step, () => {
          const subgraph = intoSubgraph([...this.results.keys()].map((type) => this.nodeOf(type)).filter(Boolean));
          if (subgraph) this.graph = () => subgraph;
        }),
      );
      const inside = outside && (await this.queuedInputs());
      for (const [type, result] of inside ? this.results : []) {
        const names = (outside.get(type) ?? []).filter((name) => !inside.get(type)?.includes(name));
        if (names.length) result.losses.push({ step, kind: "inputs", text: `is queued without \`${names.join("`, `")}\`` });
      }
      await this.whole(step, () => openGraph(this.graph()));
    }

    async remove() {
      // The step of pasting has already removed a copy of each node from the top of the workflow.
      const isInSubgraph = this.graph() !== rootGraph();
      this.each(isInSubgraph ? "removed from a subgraph" : "removed", (node) => this.graph().remove(node));
      await idle();
      openGraph(rootGraph());
    }
  }

  functions.editNodes = ({ nodes, secrets }) =>
    countingTasks(async () => {
      const session = new Session(nodes);
      try {
        await session.add(secrets);
        await session.change();
        await session.saveAndLoad();
        await session.copyAndPaste();
        await session.undoAndSwitchTabs();
        await session.moveIntoSubgraph();
      } catch (error) {
        if (!(error instanceof GraphFailed)) throw error;
      }
      await session.remove();
      return { nodes: [...session.results.values()], failure: session.failure, graph: session.saved };
    });

  // Presses the buttons that scripts have put on the nodes.
  functions.pressButtons = ({ nodes }) =>
    countingTasks(async () => {
      const session = new Session(nodes);
      try {
        await session.add({});
      } catch (error) {
        if (!(error instanceof GraphFailed)) throw error;
      }
      for (const type of session.results.keys()) {
        const node = session.nodeOf(type);
        for (const widget of parts.buttonsOf(node)) {
          const press = () => widget.callback?.(widget, window.app.canvas, node, window.app.canvas.graph_mouse, new PointerEvent("pointerup"));
          if (!node.widgets.includes(widget)) continue;
          const step = `added and its button "${widget.label ?? widget.name}" is pressed`;
          session.attempt(type, step, press);
          parts.doing = { node: type, step };
          await idle();
          parts.doing = undefined;
        }
      }
      return { nodes: [...session.results.values()] };
    });
})();
