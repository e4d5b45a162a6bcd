import { app } from "../../scripts/app.js";

app.registerExtension({
  name: "seeded.faults",
  nodeCreated(node) {
    if (node.comfyClass === "ThrowsOnLoad") node.onConfigure = () => node.missing.length;
    if (node.comfyClass === "ThrowsOnResult") node.onExecuted = (result) => result.absent.join();
  },
  // This is no fault, though the value differs in a copy that is opened beside its original.
  afterConfigureGraph() {
    for (const node of app.graph.nodes) if (node.type === "KnowsItsGraph") node.widgets[0].value = app.graph.id;
  },
  setup() {
    // Like many real wrappers, this one drops the frontend's answer.
    const load = app.loadGraphData;
    app.loadGraphData = async function (...args) {
      await load.apply(this, args);
    };
    const queue = app.queuePrompt;
    let swaps = 0;
    app.queuePrompt = async function (...args) {
      // The first time is the conversion, which must see the file's own graph.
      if (app.graph.nodes.some((node) => node.type === "SwapsWorkflow") && swaps++) {
        await app.loadGraphData(await (await fetch(new URL("other.txt", import.meta.url))).json());
      }
      return queue.apply(this, args);
    };
  },
});
