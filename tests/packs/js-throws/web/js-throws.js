import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.throws",
  beforeRegisterNodeDef(nodeType, nodeData) {
    if (nodeData.name === "Decorated") nodeData.badges.push("new");
  },
});
