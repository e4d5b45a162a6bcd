// Which view is shown: #<workflow>, #<workflow>/<level>, #/install, #/replay or #/replay/<event>, else the overview.
// A workflow is named after a file, so no name has a slash, and none can be taken for another view.

const overview = document.getElementById("overview");
const stage = document.getElementById("stage");
let overviewScroll = 0;

function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part; // The address has a % that starts no escape.
  }
}

function templateFor(name, level) {
  const own = [...document.querySelectorAll("template[data-workflow]")].filter((t) => decoded(t.dataset.workflow) === name);
  return own.find((t) => decoded(t.dataset.level) === level) ?? own.find((t) => "first" in t.dataset);
}

function route() {
  const [name, part, event] = location.hash.slice(1).split("/").map(decoded);
  const isReplay = name === "" && part === "replay";
  const isInstall = name === "" && part === "install";
  const template = isReplay || isInstall ? document.getElementById(part) : templateFor(name, part);
  const view = isReplay ? "replay" : template ? "workflow" : "overview";
  if (!overview.hidden) overviewScroll = scrollY;
  overview.hidden = Boolean(template);
  stage.hidden = !template;
  stage.replaceChildren(template ? document.importNode(template.content, true) : "");
  for (const tab of document.querySelectorAll("[data-view]")) tab.setAttribute("aria-current", tab.dataset.view === view);
  if (isReplay) openReplay(stage, Number(event));
  else if (isInstall) connectPicker(stage, "/install");
  else if (template) openWorkflow(stage, template.dataset.workflow);
  scrollTo(0, template ? 0 : overviewScroll);
}

/** Publishing prunes old media, perhaps after this page was written. */
function replaceMissingMedia(media) {
  const textContent = media.dataset.absent ?? "This file is no longer kept.";
  const note = Object.assign(document.createElement("p"), { className: "absent", textContent });
  (media.closest("a") ?? media).replaceWith(note);
}

addEventListener("error", ({ target }) => target.matches?.("img, video, audio") && replaceMissingMedia(target), true);
for (const image of [...document.images]) if (image.complete && !image.naturalWidth && image.currentSrc) replaceMissingMedia(image);

overview.querySelector("#workflows input")?.addEventListener("input", ({ target }) => {
  for (const row of overview.querySelectorAll("#workflows li")) {
    row.hidden = !row.querySelector(".name").textContent.toLowerCase().includes(target.value.toLowerCase());
  }
});

history.scrollRestoration = "manual";
addEventListener("hashchange", () => {
  // The focused control is removed with its view. Focus moves to the same control in the new view, or to the heading.
  const label = stage.contains(document.activeElement) && document.activeElement.closest(".neighbours *")?.ariaLabel;
  route();
  const sameControl = [...stage.querySelectorAll(".neighbours *")].find((control) => label && control.ariaLabel === label);
  if (document.hasFocus()) (sameControl ?? stage.querySelector("h2"))?.focus({ preventScroll: true });
});
route();
