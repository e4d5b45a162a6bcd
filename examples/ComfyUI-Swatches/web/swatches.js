import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "swatches.colours",
  nodeCreated(node) {
    if (node.comfyClass?.startsWith("Swatches")) node.color = "#2b4a6f";
  },
});
