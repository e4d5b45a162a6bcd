import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.redefines",
  nodeCreated(node) {
    if (node.comfyClass !== "Redefines") return;
    let text = "";
    Object.defineProperty(node.widgets[0], "value", { get: () => text, set: (value) => (text = value) });
  },
});
