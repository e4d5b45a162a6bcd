import { app } from "../../scripts/app.js";

let queueing = false;

app.registerExtension({
  name: "seeded.wireless",
  setup() {
    const { queuePrompt, graphToPrompt } = app;
    app.queuePrompt = async function (...args) {
      queueing = true;
      try {
        return await queuePrompt.apply(this, args);
      } finally {
        queueing = false;
      }
    };
    app.graphToPrompt = async function (...args) {
      const result = await graphToPrompt.apply(this, args);
      for (const node of Object.values(result.output)) {
        if (queueing && node.class_type === "Wireless") node.inputs.image = ["1", 0];
      }
      return result;
    };
  },
});
