import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.reorders",
  loadedGraphNode(node) {
    if (node.comfyClass !== "Reordered") return;
    // This is meant for files of an old version, which had the other order, but it runs at every load.
    const [left, right] = node.widgets;
    [left.value, right.value] = [right.value, left.value];
  },
});
