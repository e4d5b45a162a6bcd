// A ComfyUI that nobody has opened yet shows welcome dialogs, which would block the first attempt's clicks.
// The page is told that they were seen. The site's own settings stay as they are.
(() => {
  const SEEN = {
    "Comfy.TutorialCompleted": true,
    "Comfy.Notification.ShowVersionUpdates": false,
    "Comfy.VersionCompatibility.DisableWarnings": true,
    "Comfy.OnboardingCoachmarks.Seen": ["appMode", "firstRun"],
  };
  const fetch = window.fetch.bind(window);

  window.fetch = async (resource, options) => {
    const response = await fetch(resource, options);
    const reads = (options?.method ?? resource.method ?? "GET").toUpperCase() === "GET";
    if (!(reads && response.ok && /\/api\/settings(\?|$)/.test(response.url))) return response;
    return Response.json({ ...(await response.json()), ...SEEN });
  };
})();
