// The address is #<branch>/<lane>/<workflow>; a branch's own page leaves the branch out.
"use strict";

const overview = document.getElementById("overview");
const missing = document.getElementById("missing");
const atRoot = overview.dataset.atRoot === "true";
const tabRows = [...document.querySelectorAll(".tabs")];
let frame = null;

function decoded(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text; // The address has a % that starts no escape.
  }
}

// Only what the page itself lists is ever loaded, whatever the address says.
function route() {
  const parts = location.hash.slice(1).split("/");
  const branch = atRoot ? decoded(parts.shift()) : tabRows[0].dataset.branch;
  const lane = decoded(parts.shift() ?? "");
  const row = tabRows.find((tabs) => tabs.dataset.branch === branch);
  const tab = [...(row?.querySelectorAll("a") ?? [])].find((link) => !lane || link.dataset.lane === lane);
  return { row, tab, inner: parts.join("/"), lost: Boolean(location.hash && !row) || Boolean(lane && !tab) };
}

function markCurrent(links, isCurrent) {
  for (const link of links) link.ariaCurrent = isCurrent(link) ? "page" : null;
}

function show() {
  const { row, tab, inner, lost } = route();
  for (const tabs of tabRows) tabs.hidden = tabs !== row;
  markCurrent(document.querySelectorAll("#branches a"), (link) => link.dataset.branch === row?.dataset.branch);
  markCurrent(document.querySelectorAll(".tabs a"), (link) => link === tab);
  missing.hidden = !lost;
  missing.querySelector("code").textContent = decoded(location.hash);
  overview.hidden = Boolean(tab);
  // The frame is replaced each time, because navigating the old one would add an entry to the browser's history.
  frame?.remove();
  frame = tab ? openReport(tab, inner) : null;
  tab?.scrollIntoView({ block: "nearest", inline: "nearest" });
}

function openReport(tab, inner) {
  const report = document.createElement("iframe");
  report.title = `The report of ${tab.dataset.lane}`;
  report.allowFullscreen = true;
  report.src = tab.dataset.report + (inner && `#${inner}`);
  report.addEventListener("load", () => followReport(report, tab));
  document.body.append(report);
  return report;
}

// Updates the address as the reader navigates the report, so that it can be shared. From file://, a frame can't be read.
function followReport(report, tab) {
  if (!report.contentDocument) return;
  report.contentWindow.addEventListener("hashchange", () => {
    const inner = report.contentWindow.location.hash.slice(1);
    history.replaceState(null, "", tab.hash + (inner && `/${inner}`));
  });
}

addEventListener("hashchange", show);
show();
