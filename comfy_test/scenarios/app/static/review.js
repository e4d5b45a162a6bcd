// Scoring from the keyboard. Each change is saved at once, and the page is left only when that has worked.

const form = document.getElementById("rubric");
const status = document.getElementById("saved");
const comment = form.elements.comment;
const criteria = [...form.querySelectorAll("fieldset")];
let current = Math.max(0, criteria.findIndex((criterion) => !criterion.querySelector(":checked")));
let unsaved = false;
let sending = null;
let leaving = false;

function choose(index) {
  current = Math.min(Math.max(index, 0), criteria.length - 1);
  for (const [place, criterion] of criteria.entries()) criterion.classList.toggle("current", place === current);
}

function showStatus(text, tone = "") {
  status.textContent = text;
  status.className = `last ${tone}`;
}

async function send() {
  const request = { method: "POST", body: new URLSearchParams(new FormData(form)), headers: { Accept: "application/json" }, keepalive: true };
  const answer = await fetch(form.action, request).then((response) => response.json()).catch(() => ({ error: "The app doesn't answer." }));
  if (answer.error) throw new Error(answer.error);
  document.getElementById("left").textContent = answer.unreviewed;
  document.getElementById("stale")?.remove();
}

/** One request at a time, so that an earlier state can't land after a later one. */
async function sendUntilSaved() {
  try {
    while (unsaved) {
      unsaved = false;
      await send();
    }
    showStatus("Saved", "passed");
  } catch (error) {
    unsaved = true;
    showStatus(`Not saved. ${error.message}`, "failed");
  }
  sending = null;
}

function save() {
  unsaved = true;
  showStatus("Saving…");
  return (sending ??= sendUntilSaved());
}

async function leaveBy(link) {
  if (unsaved || (link.dataset.key === "Enter" && document.getElementById("stale"))) save();
  leaving = form.inert = true; // Keys that follow are meant for the next attempt, and must not change this one.
  await sending;
  if (unsaved) leaving = form.inert = false;
  else location.assign(link.href);
}

function score(digit) {
  const radio = criteria[current]?.querySelector(`[value="${digit}"]`);
  if (!radio) return;
  radio.checked = true;
  save();
  choose(current + 1);
}

/** Clears the current score, or the previous one if the current one is empty, as Backspace does in text. */
function clear() {
  if (!criteria[current]?.querySelector(":checked")) choose(current - 1);
  const radio = criteria[current]?.querySelector(":checked");
  if (!radio) return;
  radio.checked = false;
  save();
}

function actionFor({ key, code, target }) {
  if (target === comment) return key === "Escape" && (() => comment.blur());
  if (target.matches("video, #corrections *, summary") || (key === "Enter" && target.matches("a"))) return null;
  // A French keyboard has its digits under Shift.
  const digit = /^\d$/.test(key) ? key : /^Digit(\d)$/.exec(code)?.[1];
  if (digit) return () => score(digit);
  if (key.toLowerCase() === "x") return () => score("n/a");
  const link = document.querySelector(`[data-key="${CSS.escape(key.toLowerCase() === "n" ? "Enter" : key)}"]`);
  if (link) return () => leaveBy(link);
  if (key.toLowerCase() === "c") return comment && (() => comment.focus());
  if (!criteria.length || target.matches("[tabindex]")) return null; // The arrows scroll a text that has the focus.
  return { ArrowUp: () => choose(current - 1), ArrowDown: () => choose(current + 1), Backspace: clear, Delete: clear }[key];
}

document.addEventListener("keydown", (event) => {
  const action = !(event.ctrlKey || event.metaKey || event.altKey) && actionFor(event);
  if (!action) return;
  event.preventDefault();
  if (!leaving && (!event.repeat || event.key.startsWith("Arrow"))) action();
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a[href]:not([target])");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || !(link.dataset.key || sending)) return;
  event.preventDefault();
  leaveBy(link);
});

form.addEventListener("input", ({ target }) => {
  if (target !== comment) choose(criteria.indexOf(target.closest("fieldset")) + 1);
  save();
});
form.addEventListener("focusin", ({ target }) => target.type === "radio" && choose(criteria.indexOf(target.closest("fieldset"))));
form.addEventListener("submit", (event) => event.preventDefault());
addEventListener("pageshow", () => (leaving = form.inert = false));
addEventListener("beforeunload", (event) => unsaved && event.preventDefault());

choose(current);
