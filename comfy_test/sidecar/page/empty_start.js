// Makes the frontend start with an empty workflow, which loads faster than the default one and asks for no model.
(() => {
  // The frontend sets `window.app` just before it loads its first workflow.
  Object.defineProperty(window, "app", {
    configurable: true,
    set(app) {
      Object.defineProperty(window, "app", { value: app, configurable: true, enumerable: true, writable: true });
      const load = app.loadGraphData;
      if (!load) return;
      app.loadGraphData = async (_, ...rest) => {
        app.loadGraphData = load;
        await load.call(app, { nodes: [], links: [], groups: [], version: 0.4 }, ...rest);
        window.__comfyTest.parts.hasStarted = true;
      };
    },
  });
})();
