// Keeps the parts that are marked data-live up to date. One that has not changed is left alone, with its focus.

const address = document.querySelector("[data-address]")?.dataset.address ?? location.href;
const every = Number(document.querySelector("[data-every]")?.dataset.every ?? 1000);
const offline = document.getElementById("offline");

// After a form's answer, a reload must not send the form again.
history.replaceState(null, "", address);

async function refresh() {
  const response = await fetch(address);
  if (!response.ok) throw new Error(response.statusText);
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
  document.title = fresh.title;
  for (const part of document.querySelectorAll("[data-live]:not([aria-busy])")) {
    const next = fresh.getElementById(part.id);
    if (next && !next.isEqualNode(part)) part.replaceWith(next);
  }
}

async function follow() {
  if (!document.hidden) offline.hidden = await refresh().then(() => true, () => false);
  setTimeout(follow, every);
}

setTimeout(follow, every);
