import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.drawn",
  nodeCreated(node) {
    if (node.comfyClass === "Outlined") node.onDrawForeground = (context) => context.fillRoundRect(0, 0, 8, 8);
  },
});
