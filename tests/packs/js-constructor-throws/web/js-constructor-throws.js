import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.sticker",
  registerCustomNodes() {
    class Sticker extends LiteGraph.LGraphNode {
      constructor() {
        super("Sticker");
        this.isVirtualNode = true;
        this.addLongGoneWidget();
      }
    }
    LiteGraph.registerNodeType("SeededSticker", Sticker);
  },
});
