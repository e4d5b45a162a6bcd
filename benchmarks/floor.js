async (workflow) => {
  const { app } = window;
  await (workflow.nodes ? app.loadGraphData(workflow) : app.loadApiJson(workflow, "api"));
  await new Promise((resolve, reject) => {
    app.api.addEventListener("execution_success", resolve, { once: true });
    app.api.addEventListener("execution_error", () => reject(new Error("a node raised")), { once: true });
    app.queuePrompt(0);
  });
}
