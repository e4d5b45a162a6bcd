// Applies node replacements to a workflow before it is loaded, as the frontend's "Replace" button does afterwards.
// `replacements` maps an id that is no longer registered to an entry of the server's /node_replacements.
(() => {
  if (window !== window.top) return;
  const { parts } = window.__comfyTest;
  const LINK_FIELDS = ["id", "origin_id", "origin_slot", "target_id", "target_slot", "type"];

  // A root graph saves each link as a list, and a subgraph as an object.
  const keyIn = (link, field) => (Array.isArray(link) ? LINK_FIELDS.indexOf(field) : field);
  const linksAt = (graph, node, end) => (graph.links ?? []).filter((link) => `${link[keyIn(link, end)]}` === `${node.id}`);

  // With no mapping at all, the frontend keeps inputs by name, and widgets and outputs by position.
  function completed(replacement, saved, fresh) {
    if (replacement.input_mapping || replacement.output_mapping) return replacement;
    const widgets = (fresh.widgets ?? []).map((widget) => widget.name);
    const names = new Set([...(saved.inputs ?? []).map((input) => input.name), ...widgets]);
    return {
      old_widget_ids: widgets,
      input_mapping: [...names].map((name) => ({ old_id: name, new_id: name })),
      output_mapping: (saved.outputs ?? []).map((_, slot) => ({ old_idx: slot, new_idx: slot })),
    };
  }

  function replacedNode(graph, saved, replacement) {
    const fresh = window.LiteGraph.createNode(replacement.new_node_id);
    if (!fresh) return saved;
    const { old_widget_ids, input_mapping, output_mapping } = completed(replacement, saved, fresh);
    for (const { old_id, new_id, set_value } of input_mapping ?? []) {
      const value = old_id === undefined ? set_value : saved.widgets_values?.[old_widget_ids?.indexOf(old_id)];
      const widget = fresh.widgets?.find((one) => one.name === new_id);
      if (widget && value !== undefined) widget.value = value;
    }
    const { id, pos, mode, flags, order } = saved;
    const node = { inputs: [], outputs: [], ...fresh.serialize(), id, pos, mode, flags, order };
    const unmapped = new Set();
    for (const link of linksAt(graph, saved, "target_id")) {
      const old = saved.inputs?.[link[keyIn(link, "target_slot")]];
      const name = input_mapping?.find((each) => each.old_id === old?.name)?.new_id;
      if (name === undefined) unmapped.add(link);
      else {
        if (!node.inputs.some((input) => input.name === name)) node.inputs.push({ name, type: old.type });
        const slot = node.inputs.findIndex((input) => input.name === name);
        [link[keyIn(link, "target_slot")], node.inputs[slot].link] = [slot, link[keyIn(link, "id")]];
      }
    }
    for (const link of linksAt(graph, saved, "origin_id")) {
      const slot = output_mapping?.find((each) => each.old_idx === link[keyIn(link, "origin_slot")])?.new_idx;
      if (!node.outputs[slot]) unmapped.add(link);
      else {
        link[keyIn(link, "origin_slot")] = slot;
        node.outputs[slot].links = [...(node.outputs[slot].links ?? []), link[keyIn(link, "id")]];
      }
    }
    graph.links = graph.links?.filter((link) => !unmapped.has(link));
    const lost = new Set([...unmapped].map((link) => link[keyIn(link, "id")]));
    for (const input of graph.nodes.flatMap((other) => other.inputs ?? [])) if (lost.has(input.link)) input.link = null;
    return node;
  }

  parts.withReplacedNodes = (file, replacements) => {
    if (!Object.keys(replacements).length) return file;
    const graphs = [structuredClone(file)];
    for (const graph of graphs) {
      graphs.push(...(graph.definitions?.subgraphs ?? []));
      graph.nodes?.forEach((node, place) => {
        if (Object.hasOwn(replacements, node.type)) graph.nodes[place] = replacedNode(graph, node, replacements[node.type]);
      });
    }
    return graphs[0];
  };

  parts.drawnId = (id) => id.replaceAll(":", "_");

  // The server replaces the nodes of an API-format file itself. This copy is only what the canvas shows.
  parts.promptToDraw = (prompt, replacements) => {
    const replacementOf = (node) => (Object.hasOwn(replacements, node?.class_type) ? replacements[node.class_type] : null);
    const drawnValue = (value) => {
      if (!Array.isArray(value) || typeof value[0] !== "string") return value;
      const moved = replacementOf(prompt[value[0]])?.output_mapping?.find((each) => each.old_idx === value[1]);
      return [parts.drawnId(value[0]), moved?.new_idx ?? value[1]];
    };
    const drawnNode = (node) => {
      if (!node?.inputs) return node;
      const replacement = replacementOf(node);
      const mapped = (each) => [each.new_id, each.old_id === undefined ? each.set_value : node.inputs[each.old_id]];
      const inputs = replacement ? (replacement.input_mapping ?? []).map(mapped) : Object.entries(node.inputs);
      const class_type = replacement?.new_node_id ?? node.class_type;
      return { ...node, class_type, inputs: Object.fromEntries(inputs.map(([name, value]) => [name, drawnValue(value)])) };
    };
    return structuredClone(Object.fromEntries(Object.entries(prompt).map(([id, node]) => [parts.drawnId(id), drawnNode(node)])));
  };
})();
