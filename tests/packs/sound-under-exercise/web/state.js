import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "sound.state",
  loadedGraphNode(node) {
    if (node.type === "KeepsItsState") node.widgets[0].value ||= JSON.stringify({ colour: "black" });
    if (node.type === "ListsLate") node.widgets[0].value = (node.widgets[0].options.values = ["fetched"])[0];
  },
});
