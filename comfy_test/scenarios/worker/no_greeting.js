// A ComfyUI that nobody has opened yet shows welcome dialogs, which would block the first attempt's clicks.
// The page is told that they were seen, and starts with an empty workflow, which loads fastest and asks for no model.
// The site's own settings stay as they are.
(() => {
  const SEEN = {
    "Comfy.TutorialCompleted": true,
    "Comfy.Notification.ShowVersionUpdates": false,
    "Comfy.VersionCompatibility.DisableWarnings": true,
    "Comfy.OnboardingCoachmarks.Seen": ["appMode", "firstRun"],
  };
  const fetch = window.fetch.bind(window);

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

  window.fetch = async (resource, options) => {
    const response = await fetch(resource, options);
    const reads = (options?.method ?? resource.method ?? "GET").toUpperCase() === "GET";
    if (!(reads && response.ok && /\/api\/settings(\?|$)/.test(response.url))) return response;
    return Response.json({ ...(await response.json()), ...SEEN });
  };
})();
