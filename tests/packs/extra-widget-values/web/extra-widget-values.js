import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.button",
  nodeCreated(node) {
    if (node.comfyClass === "Seeded") node.addWidget("button", "Shuffle", null, () => {});
  },
});
