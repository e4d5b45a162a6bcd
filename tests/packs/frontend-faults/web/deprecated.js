import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.deprecated",
  nodeCreated(node) {
    if (node.comfyClass === "ThrowsOnResult") node.setSizeForImage();
  },
  setup() {
    console.warn("This pack's old menu is deprecated.");
    const added = app.graph.onNodeAdded;
    app.graph.onNodeAdded = function (...args) {
      return added?.apply(this, args);
    };
  },
});
