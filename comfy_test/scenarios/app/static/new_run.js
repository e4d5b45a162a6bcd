// Ticks tests by section and by tag, and says what the run would be.

const form = document.getElementById("new-run");
const plan = document.getElementById("plan");
const testsIn = (parent) => [...parent.querySelectorAll("[name=test]")];
const counted = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
let asked = 0;

function showSections() {
  for (const section of form.querySelectorAll("[data-section]")) {
    const whole = section.querySelector(".whole input");
    whole.checked = testsIn(section).every((box) => box.checked);
    whole.indeterminate = !whole.checked && testsIn(section).some((box) => box.checked);
  }
}

async function showPlan() {
  const mine = ++asked;
  const request = { method: "POST", body: new URLSearchParams(new FormData(form)), headers: { Accept: "application/json" } };
  const answer = await fetch(form.dataset.preview, request).then((response) => response.json(), () => ({ error: "The app doesn't answer." }));
  if (mine !== asked) return;
  const attempts = new Map(Object.entries(answer.attempts ?? {}));
  for (const box of testsIn(form)) {
    const count = attempts.get(box.value);
    const words = count ? `${box.checked ? "" : "needed, "}${counted(count, "attempt")}` : box.checked ? "left out" : "";
    box.parentElement.querySelector(".amount").textContent = words;
    box.indeterminate = box.checked && !count;
    box.parentElement.classList.toggle("out", !count);
  }
  const total = [...attempts.values()].reduce((sum, count) => sum + count, 0);
  plan.textContent = answer.error ?? answer.problem ?? `${counted(total, "attempt")} of ${counted(attempts.size, "test")}`;
}

function show() {
  showSections();
  showPlan();
}

form.addEventListener("input", ({ target }) => {
  if (target.closest(".whole")) for (const box of testsIn(target.closest("[data-section]"))) box.checked = target.checked;
  show();
});

form.addEventListener("click", ({ target: { dataset: { pick, tag } } }) => {
  if (!pick && !tag) return;
  const boxes = testsIn(form);
  // With all ticked, to add a tag would do nothing, so it then means only that tag.
  const keep = !boxes.every((box) => box.checked);
  for (const box of boxes) box.checked = pick ? pick === "all" : (keep && box.checked) || box.dataset.tags.split(" ").includes(tag);
  show();
});

show();
