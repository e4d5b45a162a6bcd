import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.label",
  registerCustomNodes() {
    class Label extends LiteGraph.LGraphNode {
      isVirtualNode = true;
    }
    LiteGraph.registerNodeType("SeededLabel", Label);
  },
});
