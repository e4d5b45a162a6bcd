import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.reorders",
  loadedGraphNode(node) {
    if (node.comfyClass === "Reordered") node.widgets.reverse();
  },
});
