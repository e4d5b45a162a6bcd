import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "odd.but.healthy",
  getCustomWidgets: () => ({ ODD_KNOB: (node, name) => ({ widget: node.addWidget("text", name, "left", () => {}) }) }),
  loadedGraphNode(node) {
    if (node.type === "ShowsTheArea") node.widgets[1].value = node.widgets[0].value ** 2;
    if (node.type === "Stamps") node.widgets[0].value = String(performance.now());
  },
  nodeCreated(node) {
    if (node.comfyClass === "Stamps") node.widgets[0].hidden = true;
  },
  setup() {
    fetch("/api/userdata/odd-settings.json"); // ComfyUI answers 404 until the user has saved some.
  },
});
