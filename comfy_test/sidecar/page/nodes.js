// Does to nodes what every user does: adds, draws, edits, saves, loads again and removes them.
(() => {
  if (window !== window.top) return;
  const { rootGraph, nextFrame, describe, loadGraph, closeOtherTabs, widgetValues, changesBetween } = window.__comfyTest.parts;
  const COLUMNS = 5;
  const SPACING = 500;

  // Gives the number widgets different values. If all were equal, values that swap places after a reload would look
  // right.
  function edit(node) {
    const inputs = node.constructor.nodeData?.input ?? {};
    (node.widgets ?? []).forEach((widget, place) => {
      const [type, { min = -Infinity, max = Infinity } = {}] = { ...inputs.required, ...inputs.optional }[widget.name] ?? [];
      if (widget.disabled || widget.hidden || widget.element?.readOnly) return;
      if ((type === "INT" || type === "FLOAT") && ["number", "slider"].includes(widget.type)) {
        const step = widget.options?.step2 ?? 1;
        const value = [widget.value + step * (place + 1), widget.value - step].find((one) => one >= min && one <= max);
        if (value === undefined) return;
        widget.value = value;
        widget.callback?.(value, window.app.canvas, node);
      }
    });
  }

  // A script may fetch a list's entries, and then swap a placeholder that is no longer among them for one that is.
  function wasRelisted(type, name, value) {
    const widget = rootGraph().nodes.find((node) => node.type === type)?.widgets?.find((one) => one.name === name);
    const entries = widget?.options?.values;
    return Array.isArray(entries) && entries.includes(widget.value) && !entries.includes(JSON.parse(value));
  }

  // Returns what the frontend would send for a node's widgets. A widget's own `serializeValue` may upload or wait for
  // the user, so it is not called.
  function sentValues(node) {
    const sent = (node.widgets ?? []).filter((one) => one.name && one.options?.serialize !== false && one.value != null);
    return JSON.parse(JSON.stringify(Object.fromEntries(sent.map((one) => [one.name, one.value]))));
  }

  const valueIn = (values, key) => values.get(key)?.[2];

  // Returns the changes that lose a user's value. A script may instead derive a value from other widgets. Such a value is
  // no other widget's, stays as it is over a further reload, and follows when the others are edited.
  async function withoutDerived(changes, before, after, reload) {
    await reload();
    const settled = widgetValues();
    for (const node of rootGraph().nodes) edit(node);
    const edited = widgetValues();
    await reload();
    const last = widgetValues();
    const isAnothers = (values, key, value) => [...values].some(([other, [, , its]]) => other !== key && its === value);
    return changes.filter(({ key }) => {
      const moved = isAnothers(before, key, valueIn(after, key)) && isAnothers(edited, key, valueIn(last, key));
      return moved || valueIn(settled, key) !== valueIn(after, key) || valueIn(last, key) === valueIn(after, key);
    });
  }

  window.__comfyTest.functions.handleNodes = async (types) => {
    const { app, LiteGraph } = window;
    const seen = new Map(types.filter((type) => type in LiteGraph.registered_node_types).map((node) => [node, { node, errors: {} }]));
    const attempt = (type, step, work) => {
      try {
        return work();
      } catch (error) {
        seen.get(type).errors[step] ??= describe(error);
      }
    };
    const each = (step, work) => {
      for (const node of [...rootGraph().nodes]) if (seen.has(node.type)) attempt(node.type, step, () => work(node));
    };
    // If a step on the whole graph fails, every node gets the error. The runner then tries each node alone.
    const all = async (step, work) => {
      try {
        return await work();
      } catch (error) {
        for (const one of seen.values()) one.errors[step] ??= describe(error);
      }
    };
    const draw = () =>
      all("drawn", () => {
        Object.assign(app.canvas.ds, { scale: seen.size > 1 ? 0.4 : 1, offset: [100, 100] });
        app.canvas.draw(true, true);
      });

    // A node whose onRemoved threw in an earlier call is still there, and would make this call fail too.
    for (const node of rootGraph().nodes) node.onRemoved = undefined;
    await loadGraph({ nodes: [], links: [], groups: [], version: 0.4 }, "nodes").catch(() => {});
    [...seen.keys()].forEach((type, number) => {
      attempt(type, "added", () => {
        // createNode would only log what a constructor throws.
        const node = LiteGraph.createNode(type) ?? new LiteGraph.registered_node_types[type](type);
        node.pos = [(number % COLUMNS) * SPACING, Math.floor(number / COLUMNS) * SPACING];
        rootGraph().add(node);
      });
    });
    await nextFrame();
    await draw();
    for (const node of rootGraph().nodes) {
      try {
        seen.get(node.type).values = sentValues(node);
      } catch {
        // A value that is not JSON can't be sent, so the node's definition is used instead.
      }
    }
    each("edited", edit);
    await nextFrame();
    await nextFrame();
    const before = widgetValues();
    const saved = await all("saved", () => JSON.stringify(rootGraph().serialize()));
    if (saved) await all("loaded again", () => loadGraph(JSON.parse(saved), "nodes"));
    await closeOtherTabs();
    await nextFrame();
    await nextFrame();
    await draw();
    const after = widgetValues();
    for (const change of changesBetween(before, after)) {
      if (seen.has(change.node) && !wasRelisted(change.node, change.widget, change.before)) (seen.get(change.node).changed ??= []).push(change);
    }
    const [alone] = seen.size === 1 ? seen.values() : [];
    if (alone?.changed && !Object.keys(alone.errors).length) {
      const reload = async () => {
        await loadGraph(JSON.parse(JSON.stringify(rootGraph().serialize())), "nodes");
        await closeOtherTabs();
        await nextFrame();
        await nextFrame();
      };
      alone.changed = (await all("loaded again", () => withoutDerived(alone.changed, before, after, reload))) ?? [];
    }
    each("removed", (node) => rootGraph().remove(node));
    const bare = alone && { nodes: [{ id: 1, type: alone.node, pos: [100, 100] }], links: [], version: 0.4 };
    if (alone) alone.graph = saved && !alone.errors.added ? JSON.parse(saved) : bare;
    return [...seen.values()];
  };
})();
