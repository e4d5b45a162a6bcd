// The form behaviour that all pages share.

document.addEventListener("change", ({ target }) => {
  if (target.form?.matches("[data-at-once]")) target.form.submit();
});

// A second click would start a second run.
document.addEventListener("submit", (event) => {
  const { target: form, submitter } = event;
  if (form.ariaBusy) return event.preventDefault();
  form.ariaBusy = "true";
  if (submitter?.dataset.busy) submitter.textContent = submitter.dataset.busy;
});

// The browser brings a page back as it was left: busy, or with old figures.
addEventListener("pageshow", ({ persisted }) => persisted && location.reload());
