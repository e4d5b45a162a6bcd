import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

const setUps = {
  NoCopy(node) {
    node.onConfigure = () => node.graph.setDirtyCanvas(true);
  },
  Painted(node) {
    node.onDrawForeground = (context) => {
      context.fillStyle = "orange";
      context.fillRect(10, 10, 40, 40);
    };
  },
  Hides(node) {
    if (!LiteGraph.vueNodesMode) node.widgets[1].hidden = true;
  },
  Grows(node) {
    node.onConfigure = () => node.setSize([node.size[0], node.size[1] + 30]);
  },
  Shrinks(node) {
    node.onConfigure = () => node.setSize(node.computeSize());
  },
  Button(node) {
    node.addWidget("button", "Reset", null, () => node.preview.clear());
  },
  Unlinks(node) {
    node.onAfterGraphConfigured = () => node.disconnectInput(0);
  },
  Shows(node) {
    node.onExecuted = ({ text }) => node.addWidget("text", `result ${node.widgets.length}`, text[0], () => {});
  },
};

app.registerExtension({
  name: "OnlyByUse.Used",
  nodeCreated: (node) => setUps[node.comfyClass]?.(node),
  setup() {
    fetch("/notes/read?name=first");
    app.ui.settings.setSettingValue("Comfy.LinkRenderMode", 0);
    window.addEventListener("keydown", (event) => event.key === "b" && event.stopImmediatePropagation(), true);
    api.addEventListener("only-by-use", ({ detail }) => {
      const node = app.graph.getNodeById(detail.node);
      if (node) node.title = "Done";
    });
    const original = api.queuePrompt;
    api.queuePrompt = (number, prompt) => original.call(api, number, prompt);
  },
});
