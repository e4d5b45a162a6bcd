import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "comfy-test.self-check",
  beforeRegisterNodeDef(nodeType, { name }) {
    if (name !== "SelfCheckShows") return;
    nodeType.prototype.onExecuted = () => {
      throw new Error("The self-check throws in onExecuted.");
    };
  },
  nodeCreated(node) {
    if (node.comfyClass !== "SelfCheckUnloadable") return;
    node.onConfigure = () => {
      throw new Error("The self-check throws in onConfigure.");
    };
  },
});
