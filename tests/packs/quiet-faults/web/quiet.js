import { api } from "../../scripts/api.js";
import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "quiet.faults",
  nodeCreated(node) {
    if (node.comfyClass === "ShowsNothing") node.onExecuted = () => Promise.reject("nothing to show");
    if (node.comfyClass !== "HasAScript") return;
    api.fetchApi("/quiet/styles", { method: "POST" });
    api.fetchApi("/quiet/palettes");
    Promise.reject({ reason: "no palette" });
    alert("The styles are missing");
  },
});
